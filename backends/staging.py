"""Writes a result aside and then renames it, so that a failure leaves the earlier result whole."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from irc.backends.manifest import MANIFEST, Manifest
from irc.ir import OptionError


def real_path(path: Path) -> Path:
    """Where symbolic links lead. Unlike `Path.resolve`, it leaves a loop for the system call to report."""
    return Path(os.path.realpath(path))


def check_destination(out: Path, is_folder: bool, sources: Sequence[Path] = ()) -> None:
    """Refuse to write over a source, a special file, part of another result, or a folder with the user's work."""
    with _reporting(out):
        target = real_path(out)
        try:
            mode = out.stat().st_mode
        except FileNotFoundError:
            return
        for source in filter(os.path.exists, sources):
            if real_path(source).is_relative_to(target) or out.samefile(source):
                raise OptionError(
                    f"writing {out} would replace {source}, which this command reads; choose another path"
                )
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise OptionError(f"{out} is a device, a pipe or a socket; irc writes only files and folders")
        if stat.S_ISDIR(mode) != is_folder:
            found, wanted = ("a file", "a folder") if is_folder else ("a folder", "a file")
            raise OptionError(f"{out} is {found}, and the result is {wanted}; choose another path")
        for folder in target.parents:
            name = target.relative_to(folder).as_posix()
            if name == MANIFEST or name in Manifest.read(folder).checksums:
                raise OptionError(
                    f"writing {out} would replace part of the compiled model {folder}; choose another path"
                )
        if is_folder:
            manifest = Manifest.read(out)
            for name in manifest.unlisted_files(out):
                raise OptionError(f"{out} holds {name!r}, which irc did not write; move it or choose another --out")
            for name in manifest.edited(out):
                raise OptionError(f"{out / name} has changed since irc wrote it; move it or choose another --out")


@contextlib.contextmanager
def staged(out: Path, sources: Sequence[Path] = (), disposable: Sequence[str] = ()) -> Iterator[Path]:
    """A path with the name of `out` to write at. On success it and its companions replace what is at `out`.

    If `out` is a symbolic link, it stays, and what it leads to is replaced.
    """
    with _reporting(out):
        target = real_path(out)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".irc-", dir=target.parent) as scratch:
            draft = Path(scratch, "new", out.name if out.is_symlink() else target.name)
            draft.parent.mkdir()
            yield draft
            # Only now, since the user may have added files while the model compiled.
            check_destination(out, draft.is_dir(), sources)
            companions = [path for path in draft.parent.iterdir() if path != draft]
            moves = [(companion, _place_beside(out, companion, sources)) for companion in companions]
            if draft.is_dir():
                Manifest.of(draft, disposable).write(draft)
            _swap_in([*moves, (draft, target)], Path(scratch))


@contextlib.contextmanager
def _reporting(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OptionError(f"cannot write {out}: {error.strerror or error}") from error


def _place_beside(out: Path, companion: Path, sources: Sequence[Path]) -> Path:
    beside = out.with_name(companion.name)
    # Readers look for a companion beside the path that they open, so through a link one side would lack it.
    if out.is_symlink():
        raise OptionError(
            f"{out} is a link, and the result needs {companion.name} beside it; write to {real_path(out)}"
        )
    check_destination(beside, companion.is_dir(), sources)
    if beside.exists() and not out.exists():
        raise OptionError(f"writing {out} would replace {beside}; move it or choose another --out")
    return real_path(beside)


def _swap_in(moves: list[tuple[Path, Path]], attic: Path) -> None:
    with contextlib.ExitStack() as undo:
        for index, (new, destination) in enumerate(moves):
            if destination.exists():
                shutil.copymode(destination, new)  # what was private stays so
                undo.callback(destination.rename(attic / f"old{index}").rename, destination)
            undo.callback(new.rename(destination).rename, new)
        undo.pop_all()
