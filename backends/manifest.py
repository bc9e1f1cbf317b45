"""The record of what irc wrote in a folder, which tells its own files from the user's work."""

from __future__ import annotations

import fnmatch
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

MANIFEST = ".irc-files.json"
_LITTER = ("__pycache__", ".DS_Store")
# Nobody edits these, and compiling again must be able to mend them.
_BINARY_SUFFIXES = (".bin", ".data", ".pb", ".so")


@attrs.frozen
class Manifest:
    checksums: Mapping[str, int | None] = attrs.Factory(dict)
    """Each file and subfolder by its relative path, with a CRC-32 if it is text."""
    disposable: Sequence[str] = ()
    """As `Backend.disposable`."""

    @classmethod
    def of(cls, folder: Path, disposable: Sequence[str]) -> Manifest:
        """A record of all that the folder holds now."""
        checksums = {}
        for path in sorted(folder.rglob("*")):
            is_text = path.is_file() and path.suffix not in _BINARY_SUFFIXES
            checksums[path.relative_to(folder).as_posix()] = _checksum(path) if is_text else None
        return cls(checksums, disposable)

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        """The folder's record. Without a readable one, nothing in the folder counts as irc's."""
        try:
            record = json.loads((folder / MANIFEST).read_bytes())
            if isinstance(record, list):  # the first release listed names only
                return cls(dict.fromkeys(record))
            return cls(dict(record["checksums"]), list(map(str, record["disposable"])))
        except (OSError, ValueError, TypeError, KeyError):
            return cls()

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(json.dumps(attrs.asdict(self), indent=1) + "\n", newline="\n")

    def unlisted_files(self, folder: Path, prefix: str = "") -> Iterator[str]:
        """What the folder holds, at any depth, that irc did not write and that is not disposable."""
        for path in sorted(folder.iterdir()):
            name = prefix + path.name
            if path.name in _LITTER or any(fnmatch.fnmatchcase(name, kind) for kind in (MANIFEST, *self.disposable)):
                continue
            if name not in self.checksums or path.is_symlink():
                yield name
            elif path.is_dir():
                yield from self.unlisted_files(path, f"{name}/")

    def edited(self, folder: Path) -> Iterator[str]:
        """The text files that are no longer as irc wrote them."""
        for name, checksum in self.checksums.items():
            if checksum is not None and (folder / name).is_file() and _checksum(folder / name) != checksum:
                yield name


def _checksum(path: Path) -> int:
    # Git changes line endings on checkout, which is no edit.
    return zlib.crc32(path.read_bytes().replace(b"\r\n", b"\n"))
