"""The `mace_run` that the user has built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from irc.backends.mace import runner
from irc.backends.runtime import Session
from irc.ir import OptionError
from irc.ir.errors import UnavailableError


class MaceSession(Session):
    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str]) -> Mapping[str, Any]:
        try:
            return dict(zip(outputs, runner.run(self.path, feeds, outputs), strict=True))
        except OptionError as error:  # there is no mace_run, or it cannot take these inputs
            raise UnavailableError(str(error)) from None
