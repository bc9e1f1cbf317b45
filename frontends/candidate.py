"""A path whose format is still to be told, with what frontends look at in order to tell it."""

from __future__ import annotations

import functools
import os
import re
import zipfile
from pathlib import Path

from irc.formats import wire

# Enough to see past the comments that may open a text format, without reading a large file for each frontend.
_HEAD_BYTES = 2**16


class Candidate:
    """It may be a folder, or a prefix that names no file. Then it has no content."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = wire.map_file(path) if os.path.isfile(path) else memoryview(b"")
        self.head = bytes(self.data[:_HEAD_BYTES])
        self.is_cut_short = False
        """Whether `fields` has met a protobuf that ends too soon."""

    def opens_with(self, pattern: str) -> bool:
        """Whether it is text that matches, after any white space and comments."""
        return re.match(pattern, self._text) is not None

    @functools.cached_property
    def _text(self) -> str:
        return re.sub(r"\A(?:\s+|#[^\n]*)*+", "", self.head.decode("utf-8-sig", "replace"))

    @functools.cached_property
    def fields(self) -> dict[int, int | memoryview]:
        """If it is a binary protobuf, which carries no signature: the first value of each top-level field."""
        return self.fields_in(self.data)

    def fields_in(self, message: int | memoryview | None) -> dict[int, int | memoryview]:
        first: dict[int, int | memoryview] = {}
        try:
            for number, value in wire.fields(message) if isinstance(message, memoryview) else ():
                first.setdefault(number, value)
        except (EOFError, ValueError) as error:
            self.is_cut_short |= isinstance(error, EOFError)
            return {}
        return first

    @functools.cached_property
    def members(self) -> list[str]:
        """If it is a whole zip archive: the names in it."""
        if not self.head.startswith(b"PK\x03\x04"):
            return []
        try:
            with zipfile.ZipFile(self.path) as archive:
                return archive.namelist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            return []
