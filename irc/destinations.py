"""Where the files of a compilation go."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from irc.backends import Backend, Written
from irc.backends.staging import check_destination, staged
from irc.ir import Module, OptionError


@attrs.frozen
class Destinations:
    """The result of a backend, and the file that explains obfuscated names, if one is wanted."""

    backend: Backend
    out: Path
    name_map: Path | None

    def check(self, sources: Sequence[Path]) -> None:
        """Refuse to replace any of the `sources`, or anything else that must not be lost."""
        check_destination(self.out, not self.backend.suffix, sources)
        if self.name_map:
            if self.name_map.resolve().is_relative_to(self.out.resolve()):
                raise OptionError("--name-map must lie outside the result, or it would ship with it")
            check_destination(self.name_map, False, sources)

    def write(self, module: Module, names: Mapping[str, object], sources: Sequence[Path]) -> Written:
        with contextlib.ExitStack() as drafts:
            if self.name_map:
                drafts.enter_context(staged(self.name_map, sources)).write_text(json.dumps(names, indent=1) + "\n")
            return self.backend.write(module, drafts.enter_context(staged(self.out, sources))) or Written()


def default_destination(sources: Sequence[Path], backend: Backend) -> Path:
    """A name in the current folder. A package's is importable."""
    source = sources[0].resolve() if sources else Path("model")
    stem = (source.parent.name if source.stem == "saved_model" and source.is_file() else source.stem) or "model"
    if not backend.suffix:
        return Path(re.sub(r"^(?=\d)", "model_", re.sub(r"\W", "_", f"{stem}_{backend.name}")))
    destination = Path(stem + backend.suffix)
    return Path(f"{stem}_compiled{backend.suffix}") if destination.resolve() == source else destination
