"""The values of variables at one point of the program."""

from __future__ import annotations

from collections.abc import Callable

import attrs

from irc.frontends.tensorflow.items import Item, Variable


@attrs.define
class State:
    """Assignments replace a variable's value here, so they leave no op behind."""

    load: Callable[[Variable], Item]
    """Gives a variable's value before the graph runs, at a place that every node can see."""
    initial: dict[Variable, Item] = attrs.Factory(dict)
    """The variables that were read before any assignment."""
    assigned: dict[Variable, Item] = attrs.Factory(dict)

    def read(self, variable: Variable) -> Item:
        if variable in self.assigned:
            return self.assigned[variable]
        if variable not in self.initial:
            self.initial[variable] = self.load(variable)
        return self.initial[variable]

    def run_aside(self, run: Callable[[], list[Item]]) -> tuple[list[Item], dict[Variable, Item]]:
        """The results of code that may not run, and the assignments that it makes, which are undone."""
        before, self.assigned = self.assigned, dict(self.assigned)
        results = run()
        after, self.assigned = self.assigned, before
        return results, {variable: item for variable, item in after.items() if item is not before.get(variable)}

    def changed(self) -> list[Variable]:
        """The variables that carry something from one run of the graph to the next."""
        return [variable for variable, item in self.assigned.items() if self.initial.get(variable, item) is not item]
