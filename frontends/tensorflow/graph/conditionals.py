"""Recovers conditionals from Switch and Merge nodes.

A tensor exists only under a condition: the outcomes of the Switches upstream of it, along data and control edges
alike. A node is scheduled where its condition is known to hold. A Merge whose inputs disagree on a predicate becomes
a `Conditional`, each branch of which schedules what was waiting for that outcome. Node names play no part.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from irc.frontends.tensorflow.graph.nodes import GraphNode, Tensor, private_name
from irc.frontends.tensorflow.graph.ordering import ancestors, batches, in_order
from irc.frontends.tensorflow.graph.structure import MERGES, SWITCHES, Body, Conditional, Loop
from irc.ir.graph import MAX_NESTING

Outcome: TypeAlias = tuple[Tensor, bool]
Condition: TypeAlias = frozenset[Outcome]

_ALWAYS: Condition = frozenset()
_HAS_EFFECT = re.compile(r"Assign|^(Resource)?Scatter(?!Nd$)|^Random|^TruncatedNormal|^Multinomial|^Stateful")


def schedule(nodes: Mapping[str, GraphNode], results: Iterable[Tensor]) -> list[GraphNode]:
    """The steps for an acyclic graph. Nodes that run only under some condition appear inside a `Conditional`."""
    read = {*results, *(tensor for node in nodes.values() for tensor in node.inputs)}
    return _Scheduler(nodes, read).steps(nodes, _ALWAYS)


def _contradicts(condition: Condition, other: Condition) -> bool:
    return any((predicate, not outcome) in other for predicate, outcome in condition)


def _has_effect(node: GraphNode) -> bool:
    if isinstance(node, Loop | Conditional):
        bodies = (node.test, node.body) if isinstance(node, Loop) else (node.then, node.otherwise)
        return any(_has_effect(step) for body in bodies for step in body.steps)
    return bool(_HAS_EFFECT.search(node.op))


class _Scheduler:
    def __init__(self, nodes: Mapping[str, GraphNode], read: set[Tensor]) -> None:
        self._read = read
        self._conditions: dict[str, Condition] = {}
        self._switches: dict[str, Outcome] = {}
        """For each Switch, the outcome under which its port 1 exists."""
        self._copies: dict[Tensor, Outcome] = {}
        """For each copy or negation of a tensor, the outcome of the original under which it is true."""
        self._scheduled: dict[str, list[Condition]] = {}
        if any(node.op in SWITCHES for node in nodes.values()):
            for node in in_order(nodes):
                self._analyse(node)

    def _analyse(self, node: GraphNode) -> None:
        conditions = [self._condition(tensor) for tensor in node.inputs]
        if node.op in MERGES and conditions:
            possible = [condition for condition in conditions if not _contradicts(condition, condition)]
            condition = frozenset.intersection(*(possible or conditions[:1]))
        else:
            condition = _ALWAYS.union(*conditions, *(self._conditions.get(name, _ALWAYS) for name in node.controls))
        if len(condition) > MAX_NESTING:
            raise node.error(f"control flow may nest at most {MAX_NESTING} deep")
        self._conditions[node.name] = condition
        if node.op in SWITCHES:
            if len(node.inputs) != 2:
                raise node.error(f"takes 2 inputs, not {len(node.inputs)}")
            self._switches[node.name] = self._truth(node.inputs[1])
            self._copies[Tensor(node.name, 0)] = self._copies[Tensor(node.name, 1)] = self._truth(node.inputs[0])
        elif node.op in ("Identity", "LogicalNot") and node.inputs:
            predicate, outcome = self._truth(node.inputs[0])
            self._copies[Tensor(node.name)] = predicate, outcome == (node.op == "Identity")

    def _truth(self, tensor: Tensor) -> Outcome:
        return self._copies.get(tensor, (tensor, True))

    def _condition(self, tensor: Tensor) -> Condition:
        condition = self._conditions.get(tensor.node, _ALWAYS)
        if tensor.node not in self._switches:
            return condition
        predicate, outcome = self._switches[tensor.node]
        return condition | {(predicate, outcome == (tensor.port == 1))}

    def _runs(self, node: GraphNode, known: Condition) -> bool:
        return self._conditions.get(node.name, _ALWAYS) <= known

    def _possible_inputs(self, node: GraphNode, known: Condition) -> list[Tensor]:
        conditions = ((tensor, self._condition(tensor)) for tensor in node.inputs)
        return [tensor for tensor, condition in conditions if not _contradicts(condition, known | condition)]

    def _deciding_predicate(self, node: GraphNode, known: Condition) -> Tensor | None:
        """For a Merge that is due, a predicate at hand that divides its inputs."""
        if node.op not in MERGES or not self._runs(node, known):
            return None
        conditions = [self._condition(tensor) - known for tensor in self._possible_inputs(node, known)]
        for predicate, _ in sorted(conditions[0]) if conditions else ():
            outcomes = {(predicate, False), (predicate, True)}
            if self._condition(predicate) <= known and all(outcomes & condition for condition in conditions):
                return predicate
        return None

    def steps(self, nodes: Mapping[str, GraphNode], known: Condition) -> list[GraphNode]:
        def group(node: GraphNode) -> Hashable:
            # Where no edge orders a read and an assignment, the read comes first, whatever the order of the file.
            return node.name if node.op.startswith("Assign") else self._deciding_predicate(node, known)

        waiting = {name: node for name, node in nodes.items() if not self._runs(node, known)}
        steps: list[GraphNode] = []
        for batch in batches(nodes, group):
            node = batch[0]
            if (predicate := self._deciding_predicate(node, known)) is not None:
                steps += self._conditional(batch, predicate, waiting, known)
            elif node.name not in waiting:
                self._check_runs_once(node, known)
                steps += self._decided_merge(node, known) if node.op in MERGES else [node]
        return steps

    def _check_runs_once(self, node: GraphNode, known: Condition) -> None:
        """Two conditionals that share a node each get a copy, which is harmless only if it has no effect."""
        if known and _has_effect(node):
            earlier = self._scheduled.setdefault(node.name, [])
            if not all(_contradicts(known, other) for other in earlier):
                raise node.error(
                    "it assigns or draws at random for two separate conditionals, which irc cannot express"
                )
            earlier.append(known)

    def _conditional(
        self, merges: Sequence[GraphNode], predicate: Tensor, waiting: dict[str, GraphNode], known: Condition
    ) -> list[GraphNode]:
        outputs = [[Tensor(m.name, port) for port in range(1 + (Tensor(m.name, 1) in self._read))] for m in merges]
        results = [tensor for tensors in outputs for tensor in tensors]

        def branch(outcome: bool) -> Body:
            inside = known | {(predicate, outcome)}

            def predecessors(node: GraphNode) -> list[str]:
                return [*(tensor.node for tensor in self._possible_inputs(node, inside)), *node.controls]

            needed = ancestors(waiting, (name for merge in merges for name in predecessors(merge)), predecessors)
            return Body((), self.steps(needed | {merge.name: merge for merge in merges}, inside), results)

        name = private_name(merges[0].name)
        node = Conditional(name, "Merge", inputs=(predicate,), then=branch(True), otherwise=branch(False))
        ports = {tensor: Tensor(name, port) for port, tensor in enumerate(results)}
        return [node, *(m.forwarding(*(ports[t] for t in tensors)) for m, tensors in zip(merges, outputs, strict=True))]

    def _decided_merge(self, merge: GraphNode, known: Condition) -> list[GraphNode]:
        inputs = self._possible_inputs(merge, known)
        if len(inputs) != 1 or not self._condition(inputs[0]) <= known:
            return [GraphNode(merge.name, merge.op)]  # lowering refuses it, if it is needed
        if Tensor(merge.name, 1) not in self._read:
            return [merge.forwarding(*inputs)]
        position = np.array(merge.inputs.index(inputs[0]), np.int32)
        index = GraphNode(private_name(Tensor(merge.name, 1)), "Const", {"value": position})
        return [index, merge.forwarding(*inputs, Tensor(index.name))]
