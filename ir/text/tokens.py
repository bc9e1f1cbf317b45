"""Splits IR text into tokens."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import NoReturn, TypeVar

from irc.ir.errors import ParseError

T = TypeVar("T")

_TOKEN = re.compile(
    r"""(?:\s+|\#[^\n]*)*+
    (?: (?P<value>%[\w./]+)
      | (?P<number>\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)
      | (?P<word>[A-Za-z_]\w*)
      | (?P<string>"(?:[^"\\\n]++|\\.)*+")
      | (?P<mark>\.\.\.|\S)
      | (?P<end>\Z))""",
    re.VERBOSE | re.ASCII,
)


class Tokens:
    """A cursor with one token of lookahead: its `kind` and `text`."""

    def __init__(self, source: str) -> None:
        self._source, self._end = source, 0
        self.kind = self.text = ""
        self.position = 0
        self.advance()

    def advance(self) -> str:
        """Move on, and return the token that was current."""
        passed = self.text
        match = _TOKEN.match(self._source, self._end)
        assert match
        assert match.lastgroup
        self.kind, self._end = match.lastgroup, match.end()
        self.text, self.position = match[self.kind], match.start(self.kind)
        return passed

    def all_words(self) -> set[str]:
        """Every word of the whole text."""
        return {match["word"] for match in _TOKEN.finditer(self._source) if match["word"]}

    def fail(self, problem: str, position: int | None = None) -> NoReturn:
        line = self._source.count("\n", 0, self.position if position is None else position) + 1
        raise ParseError(f"line {line}: {problem}")

    def unexpected(self, wanted: str) -> NoReturn:
        self.fail(f"expected {wanted}, found {repr(self.text[:40]) if self.text else 'the end of the text'}")

    def accept(self, text: str) -> bool:
        return self.text == text and bool(self.advance())

    def expect(self, text: str) -> None:
        if not self.accept(text):
            self.unexpected(repr(text))

    def take(self, kind: str) -> str:
        return self.advance() if self.kind == kind else self.unexpected(f"a {kind}")

    def string(self) -> str:
        try:
            return str(json.loads(self.take("string")))
        except ValueError as error:
            self.fail(f"malformed string: {error}")

    def natural(self) -> int:
        if not (self.kind == "number" and self.text.isdigit() and len(self.text) <= 20):
            self.unexpected("a whole number")
        return int(self.advance())

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One or more items with commas between them."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        """Any number of separated items in brackets."""
        self.expect(opening)
        items = [] if self.text == closing else self.separated(item)
        self.expect(closing)
        return items
