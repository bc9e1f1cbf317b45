"""LiteRT, through the file's signature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from irc.verification.oracles import Feeds


def run(path: Path, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
    return dict(Interpreter(str(path)).get_signature_runner()(**feeds))


def inputs(path: Path) -> dict[str, str]:
    details = Interpreter(str(path)).get_signature_runner().get_input_details()
    return {name: np.dtype(detail["dtype"]).name for name, detail in details.items()}
