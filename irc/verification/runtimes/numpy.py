"""The generated package itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from irc.packages import load_package
from irc.verification.oracles import Feeds


def run(path: Path, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
    return dict(load_package(path).run(feeds))
