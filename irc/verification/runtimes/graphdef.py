"""TensorFlow, which runs the result as it runs a source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from irc.frontends import LoadOptions
from irc.verification.oracles import Feeds, Source, Tap, tensorflow


def run(path: Path, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
    found = tensorflow.run(Source(path, "graphdef", LoadOptions()), feeds, list(map(Tap, outputs)))
    return {tap.tensor: array for tap, array in found.items()}
