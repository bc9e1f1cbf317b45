"""The `mace_run` that the user has built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from irc.backends.mace import runner
from irc.ir import OptionError
from irc.verification.child import UnavailableError
from irc.verification.oracles import Feeds


def run(path: Path, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
    try:
        return dict(zip(outputs, runner.run(path, feeds, outputs), strict=True))
    except OptionError as error:  # there is no mace_run, or it cannot take these inputs
        raise UnavailableError(str(error)) from None
