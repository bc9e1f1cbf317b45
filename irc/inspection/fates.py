"""Says what became of each node of the source, and links the three views of a model."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence

import attrs

from irc.frontends.module_outline import outline_of
from irc.inspection.findings import Findings, needed_vertices
from irc.inspection.history import Change, Outcome, first_successors
from irc.inspection.views import Item, Role, View
from irc.ir import Node, Op, ops
from irc.ir.listener import Place, place_of

IMPORT = "import"
"""Stands where a pass's name would."""

_VERDICTS = {
    Change.KEPT: ("kept", "Kept"),
    Change.REWRITTEN: ("rewritten", "Rewritten as other ops"),
    Change.ABSORBED: ("absorbed", "Absorbed into another node"),
    Change.MERGED: ("merged", "Merged with an equal node"),
    Change.FOLDED: ("folded", "Folded into a constant"),
    Change.INLINED: ("removed", "Removed: the nodes of its region took its place"),
    Change.BYPASSED: ("removed", "Removed: its readers read an earlier value"),
    Change.UNUSED: ("removed", "Removed: nothing needed it any more"),
}


@attrs.frozen
class Fate:
    kind: str
    """One of kept, lowered, rewritten, absorbed, merged, folded, removed, pruned and unknown."""
    text: str
    by: Sequence[str] = ()
    """The passes that are responsible."""
    into: Sequence[Item] = ()
    """The optimised nodes that do its work."""
    imported: Sequence[Item] = ()
    steps: Sequence[tuple[str, str]] = ()
    """Each pass that changed one of its nodes, with what it did."""


class Lineage:
    """The views of a model, and the fate of each item. Without a module there is only the source."""

    def __init__(self, found: Findings) -> None:
        self.found, self.source = found, View(found.source)
        self.views = {"Source": self.source}
        self.fates: dict[Item, Fate] = {}
        self.ancestors = collections.defaultdict[Item, dict[Item, None]](dict)
        """For an imported or optimised item, the source items whose work it does."""
        module = found.attempt.module
        if not (module and found.optimised and found.history):
            return
        self.imported = self.views["Imported"] = View(outline_of(module))
        self.optimised = self.views["Optimised"] = View(outline_of(found.optimised))
        self._outcomes = dict(zip(module.walk(), found.history.outcomes(), strict=True))
        self._nodes = collections.defaultdict[Item, list[Node[Op]]](list)
        for node, item in self.imported.by_node.items():
            self.fates[item] = self._after_passes([node])
            for source in self._sources_of(item, node):
                self._nodes[source].append(node)
                self.ancestors[item][source] = None
        self._trace_sources()
        self._link_ports()

    def locate(self, place: Place) -> Sequence[Item]:
        return self.source.find(place, self.found.attempt.history.scopes)

    def _sources_of(self, item: Item, node: Node[Op]) -> list[Item]:
        if self.source.by_node:  # the source is IR itself, and its nodes name those of an earlier model
            return [source for source in self.source.by_place.get(item.place, ()) if source.vertex.op == item.vertex.op]
        return [source for name in node.sources for source in self.locate(place_of(name))]

    def _trace_sources(self) -> None:
        history = self.found.attempt.history
        places = [*history.lowered, *((name,) for name in history.scopes.values())]
        lowered = {*self._nodes, *(item for place in places for item in self.locate(place))}
        was_constant: dict[Item, bool] = {}
        for place, is_known in history.was_constant.items():
            was_constant |= {item: is_known and was_constant.get(item, True) for item in self.locate(place)}
        self._entered = {item.graph for item in lowered}
        options = self.found.attempt.options
        self._needed = set(needed_vertices(self.found.source, options))
        cuts = {self.found.source.writer(name) for name in options.get("inputs") or ()}
        for item in self.source.items:
            if item in self._nodes:
                self._follow(item)
            elif item in self.source.untraceable:
                self.fates[item] = Fate("unknown", "Not known: many nodes have this name")
            elif item.role == Role.OP and item.vertex in cuts:
                self.fates[item] = Fate("pruned", "Cut off: its result is now an input", [IMPORT])
            elif item.role == Role.OP and item.vertex.op:
                self.fates[item] = _at_import(item, was_constant) if item in lowered else self._not_lowered(item)
        for item in self._nodes:
            self._name_lone_rewrite(item)
        for node, item in self.optimised.by_node.items():
            if item not in self.ancestors and not self.source.by_node:  # a pass added it beside other nodes
                self.ancestors[item] = dict.fromkeys(self._sources_of(item, node))

    def _follow(self, item: Item) -> None:
        nodes = self._nodes[item]
        computing = [node for node in nodes if not isinstance(node.op, ops.Constant)]
        # The transposes around an op only suit the layout, and say nothing about its fate.
        principal = [node for node in computing if not isinstance(node.op, ops.Transpose)] or computing or nodes
        fate = self._after_passes(principal)
        if not computing and item.role != Role.CONSTANT:
            fate = Fate("folded", _VERDICTS[Change.FOLDED][1], [IMPORT], fate.into if fate.kind == "kept" else ())
        elif fate.kind == "kept" and min(len(principal), len(fate.into)) > len(self.source.by_place[item.place]):
            fate = attrs.evolve(fate, kind="lowered", text="Lowered to several ops", by=[IMPORT])
        self.fates[item] = attrs.evolve(fate, imported=[self.imported.by_node[node] for node in computing or nodes])
        outcomes = [self._outcomes[node] for node in computing or nodes]
        successors = [self.optimised.by_node[node] for outcome in outcomes for node in outcome.successors]
        for successor in successors:
            if successor.role == Role.CONSTANT or (computing and item.role != Role.CONSTANT):
                self.ancestors[successor][item] = None

    def _after_passes(self, nodes: Sequence[Node[Op]]) -> Fate:
        """Of several nodes, those that fared best decide."""
        outcomes = [self._outcomes[node] for node in nodes]
        change = min(outcome.change for outcome in outcomes)
        best = [outcome for outcome in outcomes if outcome.change == change]
        living = [outcome for outcome in outcomes if outcome.change <= max(change, Change.MERGED)]
        return Fate(
            *_VERDICTS[change],
            by=list(dict.fromkeys(outcome.by for outcome in best if outcome.by)),
            into=[self.optimised.by_node[node] for node in first_successors([*best, *living])],
            steps=_steps(outcomes),
        )

    def _name_lone_rewrite(self, item: Item) -> None:
        """Where the pieces of one source op were put together again, nothing else absorbed it."""
        fate = self.fates[item]
        is_alone = item.role == Role.OP and all(len(self.ancestors[successor]) == 1 for successor in fate.into)
        if fate.kind == "absorbed" and is_alone:
            kind, text = _VERDICTS[Change.REWRITTEN]
            self.fates[item] = attrs.evolve(fate, kind=kind, text=text)

    def _not_lowered(self, item: Item) -> Fate:
        if owner := item.graph.owner:
            if owner in self.fates and self.fates[owner].kind == "pruned":
                return self.fates[owner]
            if item.graph not in self._entered and not self._entered.isdisjoint(owner.regions):
                return Fate("pruned", "Pruned: its branch is never taken", [IMPORT])
        elif item.vertex in self._needed:
            return Fate("removed", "Removed: it only steers values, or lies on a path that is never taken", [IMPORT])
        elif self.found.part is not None:
            return Fate("pruned", "Left out: it is not in the part that imports", [IMPORT])
        return Fate("pruned", "Pruned: no output needs it", [IMPORT])

    def _link_ports(self) -> None:
        frozen = self.found.attempt.options.get("freeze") or {}
        for name, item in self.source.inputs.items():
            if name in frozen:
                self.fates[item] = Fate("folded", f"Frozen at {frozen[name]}", [IMPORT])
            elif name not in self.imported.inputs:
                self.fates[item] = Fate("pruned", "Pruned: the outputs do not read it", [IMPORT])
        for side in ("inputs", "outputs"):
            source, imported, optimised = (getattr(view, side) for view in self.views.values())
            for name, item in imported.items():
                self.fates[item] = Fate("kept", "Kept", into=[optimised[name]])
                if name in source:
                    self.fates[source[name]] = attrs.evolve(self.fates[item], imported=[item])
                    self.ancestors[item] = self.ancestors[optimised[name]] = {source[name]: None}

    def principal(self, item: Item) -> Item | None:
        """The source node that lives on in an item, or else the first that went into it."""
        ancestors = self.ancestors.get(item, ())
        kept = (source for source in ancestors if self.fates[source].kind in ("kept", "lowered"))
        return next(kept, None) or next(iter(ancestors), None)


def _at_import(item: Item, was_constant: Mapping[Item, bool]) -> Fate:
    """The fate of a node that was lowered, and left nothing in the imported module."""
    if item.regions:
        return Fate("removed", _VERDICTS[Change.INLINED][1], [IMPORT])
    if item not in was_constant:
        return Fate("removed", "Removed: it needs no op, so its readers take what it passes on", [IMPORT])
    if was_constant[item]:
        return Fate("folded", "Folded into a constant, which its readers took in", [IMPORT])
    return Fate("removed", _VERDICTS[Change.UNUSED][1], [IMPORT])


def _steps(outcomes: Sequence[Outcome]) -> list[tuple[str, str]]:
    timed = sorted((time, name, change) for outcome in outcomes for (name, change), time in outcome.steps.items())
    worded = ((name, "rebuilt" if change == Change.KEPT else _VERDICTS[change][0]) for _, name, change in timed)
    return list(dict.fromkeys(worded))
