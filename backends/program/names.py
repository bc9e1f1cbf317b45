"""Identifiers for a model's names, which may hold anything."""

from __future__ import annotations

import keyword
import re

from irc.ir import Value

# How much of a hint is read, how much of it is kept in whole words, and where a single word is cut. Longer names would
# tell more, but a call with several must fit on a line.
_READ_LENGTH, _WORDS_LENGTH, _MAX_LENGTH = 200, 32, 40


class Namer:
    """Makes distinct identifiers of lower-case letters, digits and underscores."""

    def __init__(self, *reserved: str) -> None:
        self._taken = dict.fromkeys(reserved, 1)

    def fresh(self, hint: str, fallback: str = "v") -> str:
        # The last parts of a scoped name tell the most.
        words = re.findall(r"[a-z0-9]+", hint[-_READ_LENGTH:].lower(), re.ASCII)
        while len(words) > 1 and sum(map(len, words)) + len(words) > _WORDS_LENGTH:
            del words[0]
        stem = "_".join(words)[:_MAX_LENGTH] or fallback
        if stem[0].isdigit() or keyword.iskeyword(stem):
            stem = f"{fallback}_{stem}"
        name = stem
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 1
        return name


def name_hint(value: Value) -> str:
    if value.name or not value.node:
        return value.name
    return value.node.sources[-1] if value.node.sources else value.node.op.name
