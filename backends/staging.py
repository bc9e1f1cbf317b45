"""Writes a result aside and then renames it, so that a failure leaves the earlier result whole."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from irc.ir import OptionError

_MANIFEST = ".irc-files.json"
_DISPOSABLE = {_MANIFEST, "__pycache__", ".DS_Store"}


def check_destination(out: Path, is_folder: bool, sources: Iterable[Path] = ()) -> None:
    """Refuse to write over a source, or over a folder that holds anything irc did not put there."""
    for source in sources:
        target, model = out.resolve(), source.resolve()
        if model.is_relative_to(target) or (out.exists() and source.exists() and out.samefile(source)):
            raise OptionError(f"writing {out} would replace the model {source}; choose another --out")
    if out.exists() and out.is_dir() != is_folder:
        found, wanted = ("a file", "a folder") if is_folder else ("a folder", "a file")
        raise OptionError(f"{out} is {found}, and this target writes {wanted}; choose another --out")
    if out.is_dir():
        try:
            ours = set(json.loads((out / _MANIFEST).read_bytes()))
        except (OSError, ValueError, TypeError):
            ours = set()
        if foreign := sorted({entry.name for entry in out.iterdir()} - ours - _DISPOSABLE):
            raise OptionError(f"{out} holds {foreign[0]!r}, which irc did not write; move it or choose another --out")


@contextlib.contextmanager
def staged(out: Path, sources: Iterable[Path] = ()) -> Iterator[Path]:
    """A path with the name of `out` to write at. On success it and its companions replace what is at `out`."""
    try:
        with _drafting(Path(os.path.abspath(out)), list(sources)) as draft:
            yield draft
    except OSError as error:
        raise OptionError(f"cannot write {out}: {error.strerror or error}") from error


@contextlib.contextmanager
def _drafting(out: Path, sources: Sequence[Path]) -> Iterator[Path]:
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".irc-", dir=out.parent) as scratch:
        draft = Path(scratch, "new", out.name)
        draft.parent.mkdir()
        yield draft
        companions = [path for path in draft.parent.iterdir() if path != draft]
        for companion in companions:
            beside = out.with_name(companion.name)
            check_destination(beside, companion.is_dir(), sources)
            if beside.exists() and not out.exists():
                raise OptionError(f"writing {out} would replace {beside}; move it or choose another --out")
        if draft.is_dir():
            (draft / _MANIFEST).write_text(json.dumps(sorted(entry.name for entry in draft.iterdir())) + "\n")
        _swap_in([(path, out.with_name(path.name)) for path in (*companions, draft)], Path(scratch))


def _swap_in(moves: list[tuple[Path, Path]], attic: Path) -> None:
    with contextlib.ExitStack() as undo:
        for index, (new, destination) in enumerate(moves):
            if os.path.lexists(destination):
                undo.callback(destination.rename(attic / f"old{index}").rename, destination)
            undo.callback(new.rename(destination).rename, new)
        undo.pop_all()
