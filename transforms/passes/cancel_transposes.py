"""Cancels transposes across the ops between them.

Moving one transpose at a time gets stuck wherever a value has two readers. So the pass takes each island of
connected ops that can run in any axis order, and changes the order of the whole island if that is cheaper.
"""

from __future__ import annotations

from collections import Counter

import attrs

from irc.ir import Block, Builder, Module, Node, Op, Value, ops
from irc.ir.op import Perm
from irc.transforms.base import Analyses, Pass, define_pass
from irc.transforms.edit import erase_dead, replace_node
from irc.transforms.permute import compose, data_operands, emit_permuted, keeps_order, transposed
from irc.transforms.quantized_weights import QuantizedWeights

# A transpose that moves only axes of size 1 copies nothing, but is still a node.
_COPY_COST, _VIEW_COST = 100, 1
# Each order that is tried costs a walk around the island, so only the commonest at its border are.
_MAX_CANDIDATES = 4


@define_pass("cancel-transposes")
class CancelTransposes(Pass):
    """Runs connected ops in another axis order wherever that removes more transposes than it adds."""

    group = "simplify"
    requires = ("pruned",)
    preserves = ("pruned",)
    after = ("cse",)

    def run(self, module: Module, analyses: Analyses) -> bool:
        blocks = dict.fromkeys(node.block for node in module.walk() if isinstance(node.op, ops.Transpose))
        b, changed = Builder(module), False
        for block in filter(None, blocks):
            for island in _islands(block):
                if perm := island.best_order():
                    island.reorder(b, perm)
                    changed = True
        return changed


def _cost(x: Value, perm: Perm) -> int:
    shape = (1,) * (len(perm) - x.rank) + x.shape
    is_constant = x.const is not None or QuantizedWeights.of(x)
    if is_constant or perm == tuple(range(len(perm))) or (x.rank < len(perm) and set(shape) == {1}):
        return 0
    return _VIEW_COST if keeps_order(shape, perm) else _COPY_COST


def _rank(node: Node[Op]) -> int:
    return max((value.rank for value in data_operands(node)), default=0)


def _islands(block: Block) -> list[_Island]:
    ranks = {node: rank for node in block if node.operands and (rank := _rank(node)) > 1}
    island_of: dict[Node[Op], _Island] = {}
    crossed: set[Value] = set()
    islands = []
    for seed, rank in ranks.items():
        if seed not in island_of:
            islands.append(island := _Island(rank))
            island_of[seed], pending = island, [seed]
            while pending:
                node = pending.pop()
                for value in (*data_operands(node), *(node.results if node.op.permutes_results() else ())):
                    if value.rank < rank or value.const is not None or value in crossed:
                        continue
                    crossed.add(value)
                    readers = [user for user, index in value.uses if user in ranks and index < len(data_operands(user))]
                    for other in (*readers, *([value.node] if value.node and value.node.op.permutes_results() else [])):
                        if ranks.get(other) == rank and other not in island_of:
                            island_of[other] = island
                            pending.append(other)
        island_of[seed].nodes[seed] = None
    return islands


@attrs.define
class _Island:
    rank: int
    nodes: dict[Node[Op], None] = attrs.Factory(dict)
    """In execution order."""

    def holds(self, value: Value) -> bool:
        return value.node in self.nodes and value.node is not None and value.node.op.permutes_results()

    def inputs(self) -> list[Value]:
        return [x for x in dict.fromkeys(x for node in self.nodes for x in data_operands(node)) if not self.holds(x)]

    def outside_readers(self, value: Value) -> list[Node[Op]]:
        return [user for user, index in value.uses if user not in self.nodes or index >= len(data_operands(user))]

    def best_order(self) -> Perm | None:
        """The permutation that saves the most, if any does."""
        inputs = self.inputs()
        outputs = [
            (x, self.outside_readers(x)) for node in self.nodes if node.op.permutes_results() for x in node.results
        ]
        entering = [node.op.inverse for x in inputs if (node := x.producer(ops.Transpose)) and x.rank == self.rank]
        leaving = [user.op.perm for _, users in outputs for user in users if isinstance(user.op, ops.Transpose)]

        def change(perm: Perm) -> int:
            return sum(self.entry_change(x, perm) for x in inputs) + sum(self.exit_change(*o, perm) for o in outputs)

        candidates = [perm for perm, _ in Counter(entering + leaving).most_common(_MAX_CANDIDATES)]
        cost, best = min(((change(perm), perm) for perm in candidates), default=(0, None))
        return best if cost < 0 else None

    def entry_change(self, x: Value, perm: Perm) -> int:
        before = x.producer(ops.Transpose)
        if not before or x.rank < self.rank:
            return _cost(x, perm)
        source = before.operands[0]
        if self.holds(source):
            return _COPY_COST  # it leads from the island back into it, so it stays whatever `exit_change` saves
        freed = 0 if self.outside_readers(x) else _cost(source, before.op.perm)
        return _cost(source, compose(before.op.perm, perm)) - freed

    def exit_change(self, x: Value, readers: list[Node[Op]], perm: Perm) -> int:
        change, plain = 0, False
        for reader in readers:
            if isinstance(reader.op, ops.Transpose):
                old = _cost(x, reader.op.perm)
                same_copy = [a for a in perm if x.shape[a] != 1] == [a for a in reader.op.perm if x.shape[a] != 1]
                change += (0 if perm == reader.op.perm else _VIEW_COST if same_copy else _COPY_COST) - old
            else:
                plain = True
        return change + (_cost(x, perm) if plain else 0)

    def reorder(self, b: Builder, perm: Perm) -> None:
        back = ops.Transpose(perm).inverse
        entered: dict[Value, Value] = {}
        restored = []
        for node in self.nodes:
            with b.before(node), b.from_source(*node.sources):
                for x in data_operands(node):
                    if x not in entered:
                        entered[x] = transposed(b, x, perm)
                results = emit_permuted(b, node, [entered[x] for x in data_operands(node)], perm)
                for old, new in zip(node.results, results, strict=True):
                    new.name = old.name
                if node.op.permutes_results():
                    results = [b.transpose(result, back) if result.rank else result for result in results]
                    restored += [result for result in results if result.rank]
            for old, new in zip(node.results, results, strict=True):
                old.replace_uses_with(new)
        erase_dead(self.nodes)
        for value in restored:
            for reader in value.users:
                if isinstance(reader.op, ops.Transpose) and reader.block:
                    with b.before(reader), b.from_source(*reader.sources):
                        merged = transposed(b, value, reader.op.perm)
                    replace_node(reader, [merged])
        erase_dead(value.node for value in restored)
