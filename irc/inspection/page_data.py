"""What the page's script is given. Nodes of all views share one list, and refer to each other by position."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from irc.inspection.cost import node_flops
from irc.inspection.fates import IMPORT, Fate, Lineage
from irc.inspection.findings import Findings
from irc.inspection.summary import summary_rows, tally
from irc.inspection.units import short_type
from irc.inspection.views import Graph, Item, Role
from irc.ir import Gap, Node, Op
from irc.ir.listener import place_of

_MAX_DETAIL = 200
"""An attribute may hold a whole table."""


def page_data(found: Findings) -> dict[str, Any]:
    return _Writer(found).write()


class _Writer:
    def __init__(self, found: Findings) -> None:
        self.found, self.lineage = found, Lineage(found)
        views = self.lineage.views.values()
        self.items = {item: number for number, item in enumerate(item for view in views for item in view.items)}
        self.graphs = {graph: number for number, graph in enumerate(graph for view in views for graph in view.graphs)}
        self.gaps = collections.defaultdict[Item, dict[tuple[str, str], None]](dict)
        self.measures = collections.defaultdict[Item, dict[str, float]](dict)

    def write(self) -> dict[str, Any]:
        self._mark_gaps()
        self._measure()
        views = self.lineage.views
        return {
            "title": self.found.path.resolve().name,
            "summary": list(summary_rows(self.found)),
            "views": [{"name": name, "graph": self.graphs[view.graphs[0]]} for name, view in views.items()],
            "graphs": [self._graph(graph, index) for index, view in enumerate(views.values()) for graph in view.graphs],
            "nodes": list(map(self._node, self.items)),
            "passes": self._passes(),
        }

    def _numbers(self, items: Iterable[Item]) -> list[int]:
        return [self.items[item] for item in items]

    def _graph(self, graph: Graph, view: int) -> dict[str, Any]:
        owner = graph.owner and self.items[graph.owner]
        return {"label": graph.label, "view": view, "owner": owner, "isOmitted": graph.is_omitted}

    def _node(self, item: Item) -> dict[str, Any]:
        vertex, fate = item.vertex, self.lineage.fates.get(item)
        type_ = self._type(item)
        namesakes = self.lineage.source.by_place.get(item.place, ()) if fate and fate.imported else ()
        captures = dict.fromkeys(operand for operand in item.operands if operand.is_captured)
        fields = {
            "op": vertex.op,
            "role": item.role,
            "scope": self._scope(item),
            "type": short_type(type_),
            "fullType": type_ if type_ != short_type(type_) else "",
            "value": vertex.value[:_MAX_DETAIL],
            "details": [line[:_MAX_DETAIL] for line in vertex.details],
            "writes": list(vertex.writes) if list(vertex.writes) != [vertex.name] else [],
            "operands": [[self.items[x.writer], x.tensor] for x in item.operands if not x.is_captured],
            "captures": [[self.items[x.writer], x.tensor] for x in captures],
            "regions": [self.graphs[graph] for graph in item.regions],
            "origin": self._numbers([item.origin] if item.origin else []),
            "leftover": vertex.leftover,
            "fate": fate and self._fate(fate),
            "sources": self._numbers(self.lineage.ancestors.get(item, ())),
            "isAmbiguous": len(namesakes) > 1,
            "gaps": list(self.gaps.get(item, ())),
            "measures": self.measures.get(item),
        }
        return {"name": vertex.name, "graph": self.graphs[item.graph]} | {key: x for key, x in fields.items() if x}

    def _fate(self, fate: Fate) -> dict[str, Any]:
        links = {"into": self._numbers(fate.into), "imported": self._numbers(fate.imported)}
        return {"kind": fate.kind, "text": fate.text, "by": fate.by, "steps": fate.steps} | links

    def _type(self, item: Item) -> str:
        """Most formats declare no inner types, but the imported value of the same name has one."""
        if item.vertex.type or not (fate := self.lineage.fates.get(item)) or not fate.imported:
            return item.vertex.type
        if item.role in (Role.INPUT, Role.OUTPUT):
            return fate.imported[0].vertex.type
        results = (result for made in fate.imported if made.vertex.node for result in made.vertex.node.results)
        types = {str(x.type) for x in results for name in item.vertex.writes[:1] if f"/{x.name}".endswith(f"/{name}")}
        return types.pop() if len(types) == 1 else ""

    def _scope(self, item: Item) -> list[str]:
        if item.role != Role.OP:
            return []
        vertex = (self.lineage.principal(item) or item).vertex
        return list(filter(None, vertex.name.split("/")[:-1] if vertex.scope is None else vertex.scope))

    def _mark_gaps(self) -> None:
        """Each mark is the target that lacks the op, or nothing for the frontend, and the reason."""
        for place, gap in self.found.attempt.refused:
            found = self.lineage.locate(place)
            for item in [item for item in found if item.vertex.op == gap.op] or found:
                self.gaps[item]["", _reason(gap)] = None
        if not self.found.optimised:
            return
        by_source = collections.defaultdict(list)
        for node, item in self.lineage.optimised.by_node.items():
            for source in node.sources or [node.results[0].name]:
                by_source[place_of(source)].append(item)
        for name, item in self.lineage.optimised.inputs.items():
            by_source[place_of(name)].append(item)
        for target, gaps in self.found.targets.items():
            for place, op, reason in dict.fromkeys((place_of(gap.source), gap.op, _reason(gap)) for gap in gaps):
                # A gap may be about a piece that the target's own rules made, and then no op matches.
                candidates = [item for item in by_source[place] if item.role == Role.OP] or by_source[place]
                lacking = [item for item in candidates if item.vertex.op == op] or candidates
                ancestors = [source for item in lacking for source in self.lineage.ancestors.get(item, ())]
                sources = self.lineage.locate(place) or ancestors
                imported = [made for x in sources if (fate := self.lineage.fates.get(x)) for made in fate.imported]
                imported = [item for item in imported if item.vertex.op == op] or imported
                for item in (*lacking, *sources, *imported):
                    self.gaps[item][target, reason] = None

    def _measure(self) -> None:
        found, lineage = self.found, self.lineage
        if not (found.attempt.module and found.optimised and found.cost):
            return
        for view, module in ((lineage.imported, found.attempt.module), (lineage.optimised, found.optimised)):
            flops = node_flops(module, found.cost.assumed_sizes)
            # The page adds up what a region holds.
            self._note("flops", view.by_node, {node: count for node, count in flops.items() if not node.regions})
        self._note("seconds", lineage.optimised.by_node, found.seconds)
        errors = {node: 10 ** (-db / 20) for node, db in found.fidelities.items()}
        self._note("error", lineage.optimised.by_node, errors)
        self._credit_sources("flops", lineage.imported.items, operator.add)
        self._credit_sources("seconds", lineage.optimised.items, operator.add)
        self._credit_sources("error", lineage.optimised.items, max)

    def _note(self, measure: str, items: Mapping[Node[Op], Item], amounts: Mapping[Node[Op], float]) -> None:
        for node, amount in amounts.items():
            if amount and node in items:
                self.measures[items[node]][measure] = amount

    def _credit_sources(self, measure: str, items: Sequence[Item], combine: Callable[[float, float], float]) -> None:
        for item in items:
            if (amount := self.measures.get(item, {}).get(measure)) and (source := self.lineage.principal(item)):
                self.measures[source][measure] = combine(self.measures[source].get(measure, 0), amount)

    def _passes(self) -> list[dict[str, Any]]:
        """For the import and each pass, the source nodes whose fate it decided."""
        if not self.found.history:
            return []
        decided: dict[str, dict[str, list[int]]] = collections.defaultdict(lambda: collections.defaultdict(list))
        for item in self.lineage.source.items:
            if item.role == Role.OP and (fate := self.lineage.fates.get(item)):
                for name in fate.by:
                    decided[name][fate.kind].append(self.items[item])
        changes = {IMPORT: collections.Counter[str]()} | self.found.history.op_changes
        return [
            {"name": name, "change": ops.total(), "removed": tally(-ops), "added": tally(+ops), "fates": decided[name]}
            for name, ops in changes.items()
            if name != IMPORT or decided[name]
        ]


def _reason(gap: Gap) -> str:
    return f"{gap.op}: {gap.reason}" if gap.reason else gap.op
