"""Where the files of a compilation go."""

from __future__ import annotations

import contextlib
import contextvars
import json
import mmap
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from irc.backends import Backend, Written
from irc.backends.staging import check_destination, real_path, staged
from irc.ir import Module, OptionError
from irc.plugins import plugin_files

_input_data = contextvars.ContextVar[tuple[Path, ...]]("input_data", default=())


@contextlib.contextmanager
def protecting(files: Iterable[Path]) -> Iterator[None]:
    """Within the block, no result may replace these files."""
    token = _input_data.set(tuple(files))
    try:
        yield
    finally:
        _input_data.reset(token)


def _protected(sources: Sequence[Path]) -> list[Path]:
    return [*sources, *_input_data.get(), *plugin_files()]


def check_file(out: Path, sources: Sequence[Path]) -> None:
    """Refuse a file that would replace any of the `sources`, or anything else that must not be lost."""
    check_destination(out, False, _protected(sources))


def writing(out: Path, sources: Sequence[Path]) -> contextlib.AbstractContextManager[Path]:
    """A path to write a file at, which becomes `out` when the block succeeds."""
    check_file(out, sources)
    return staged(out, _protected(sources))


@attrs.frozen
class Destinations:
    """The result of a backend, and the file that explains obfuscated names, if one is wanted."""

    backend: Backend
    out: Path
    name_map: Path | None

    def check(self, sources: Sequence[Path]) -> None:
        """Refuse to replace any of the `sources`, or anything else that must not be lost."""
        check_destination(self.out, not self.backend.suffix, _protected(sources))
        if self.name_map:
            if real_path(self.name_map).is_relative_to(real_path(self.out)):
                raise OptionError("--name-map must lie outside the result, or it would ship with it")
            check_file(self.name_map, sources)

    def write(
        self, module: Module, names: Mapping[str, object], sources: Sequence[Path], companions: Sequence[Path] = ()
    ) -> Written:
        """A folder also gets copies of the `companions`."""
        with contextlib.ExitStack() as drafts:
            if self.name_map:
                drafts.enter_context(writing(self.name_map, sources)).write_text(json.dumps(names, indent=1) + "\n")
            draft = drafts.enter_context(staged(self.out, _protected(sources), self.backend.disposable))
            try:
                written = self.backend.write(module, draft) or Written()
            except OverflowError as error:  # such as the size of a vast tensor that is flattened on the way
                raise OptionError(f"a number is too large for the {self.backend.name} format: {error}") from error
            for file in () if self.backend.suffix else companions:
                shutil.copyfile(file, draft / file.name)
            if self.name_map and real_path(self.name_map) in (
                real_path(self.out.parent / part.name) for part in draft.parent.iterdir()
            ):
                raise OptionError(f"--name-map would replace {self.name_map}, which is part of the result")
            return written


def default_destination(sources: Sequence[Path], backend: Backend) -> Path:
    """A name in the current folder. A package's is importable."""
    source = real_path(sources[0]) if sources else Path("model")
    stem = (source.parent.name if source.stem == "saved_model" and os.path.isfile(source) else source.stem) or "model"
    if not backend.suffix:
        return Path(re.sub(r"^(?=\d)", "model_", re.sub(r"\W", "_", f"{stem}_{backend.name}")))
    destination = Path(stem + backend.suffix)
    if real_path(destination) == source:
        destination = Path(f"{stem}_compiled{backend.suffix}")
    if not _is_replaceable(destination, backend.mark):
        raise OptionError(f"{destination} exists, and irc did not write it; choose another name, or this one, with -o")
    return destination


def _is_replaceable(path: Path, mark: bytes) -> bool:
    if not mark or not os.path.isfile(path) or not path.stat().st_size:
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(mark) >= 0
