"""The values of variables at one point of the program."""

from __future__ import annotations

from collections.abc import Callable

import attrs

from irc.frontends.tensorflow.importing.items import ArrayHandle, Item, Variable


@attrs.define
class State:
    """Assignments replace a variable's value here, so they leave no op behind."""

    load: Callable[[Variable], Item]
    """Gives a variable's value before the graph runs, at a place that every node can see."""
    initial: dict[Variable, Item] = attrs.Factory(dict)
    """The variables that were read before any assignment."""
    assigned: dict[Variable, Item] = attrs.Factory(dict)
    _arrays: list[ArrayHandle] = attrs.field(factory=list, init=False)

    def create(self, handle: ArrayHandle, item: Item) -> None:
        """Make a variable that lasts until the end of the region that is being lowered."""
        self._arrays.append(handle)
        self.assigned[handle] = item

    def read(self, variable: Variable) -> Item:
        if variable in self.assigned:
            return self.assigned[variable]
        if variable not in self.initial:
            self.initial[variable] = self.load(variable)
        return self.initial[variable]

    def run_speculatively(self, run: Callable[[], list[Item]]) -> tuple[list[Item], dict[Variable, Item]]:
        """The results of code that may not run, and the assignments that it makes, which are undone."""
        before, self.assigned = self.assigned, dict(self.assigned)
        outer_count = len(self._arrays)
        results = run()
        after, self.assigned = self.assigned, before
        while len(self._arrays) > outer_count:
            del after[self._arrays.pop()]
        return results, {variable: item for variable, item in after.items() if item is not before.get(variable)}

    def changed(self) -> list[Variable]:
        """The variables that carry something from one run of the graph to the next."""
        return [variable for variable, item in self.assigned.items() if self.initial.get(variable, item) is not item]
