"""Names that differ from all others in a file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import attrs


@attrs.define
class UniqueNames:
    """Two names clash if their `key` is equal. `taken` holds the keys of those in use."""

    taken: set[str] = attrs.Factory(set)
    key: Callable[[str], str] = str
    _serials: Counter[str] = attrs.Factory(Counter)

    def fresh(self, stem: str) -> str:
        """The stem, with a number if it is taken."""
        name = stem
        while self.key(name) in self.taken:
            self._serials[stem] += 1
            name = f"{stem}_{self._serials[stem]}"
        self.taken.add(self.key(name))
        return name
