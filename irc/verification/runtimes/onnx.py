"""ONNX Runtime, on the file as it was written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from irc.verification.oracles import Feeds
from irc.verification.oracles.onnx import open_session


def run(path: Path, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
    return dict(zip(outputs, open_session(path, path.parent).run(outputs, feeds), strict=True))
