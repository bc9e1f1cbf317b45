"""Keeps `origin` nodes true: a source op may be written back only while its lowering computes what it did.

An origin's `digest` covers the nodes of its lowering. Whoever edits those without changing their meaning records it
again. Any other edit, by a plugin, a lossy pass or by hand, shows as a mismatch, and that origin is dropped.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from typing import cast

import attrs
import numpy as np

from irc.ir.constant import Constant, compact, is_huge_broadcast
from irc.ir.graph import Module, Node, Value
from irc.ir.op import Op
from irc.ir.ops.control import Origin


def find_origins(module: Module) -> list[Node[Origin]]:
    return [cast("Node[Origin]", node) for node in module.walk() if isinstance(node.op, Origin)]


def lowered_nodes(module: Module) -> set[Node[Op]]:
    """The nodes that nothing would need if every source op were written back."""
    nodes = list(module.walk())
    if not any(isinstance(node.op, Origin) for node in nodes):
        return set()
    needed: set[Node[Op]] = set()
    pending = module.body.results
    while pending:
        node = pending.pop().node
        if node and node not in needed:
            needed.add(node)
            pending += node.operands[node.op.count :] if isinstance(node.op, Origin) else node.operands
            pending += [result for region in node.regions for result in region.results]
    return set(nodes) - needed


def drop_origins(module: Module, origins: Iterable[Node[Origin]] | None = None) -> bool:
    """Leave only the lowerings of these origins, or of all. Tells whether there were any."""
    dropped = find_origins(module) if origins is None else list(origins)
    for node in dropped:
        for result, lowered in zip(node.results, node.operands, strict=False):
            if lowered.node and lowered not in node.operands[node.op.count :]:
                lowered.name = result.name or lowered.name
            result.replace_uses_with(lowered)
    if dropped:
        module.body.erase_dead_nodes()
    return bool(dropped)


@attrs.define
class OriginDigests:
    """Writes and checks the digests of one module's origins."""

    module: Module
    _checksums: dict[int, tuple[Constant, int]] = attrs.field(factory=dict, init=False)
    """By the constant's id, so that weights are read once. Holding the constant keeps its id from being reused."""

    def record(self) -> None:
        """Vouch for the lowerings as they now are."""
        for node, digest in self._digests().items():
            node.op = node.op.replace(digest=digest)

    def drop_stale(self) -> bool:
        """Drop the origins whose lowerings no longer match their digests. Tells whether there were any."""
        stale = [node for node, digest in self._digests().items() if digest != node.op.digest]
        if drop_origins(self.module, stale):
            self.record()  # what the others shared with those is no longer theirs alone
        return bool(stale)

    def _digests(self) -> dict[Node[Origin], int]:
        origins = find_origins(self.module)
        if not origins:
            return {}
        # What an origin reads counts only by position: an edit there reaches the source op and its lowering alike.
        positions: dict[Value, set[int]] = {}
        for origin in origins:
            for index, value in enumerate(origin.operands[origin.op.count :]):
                positions.setdefault(value, set()).add(index)
        known = {value: _checksum(sorted(indices)) for value, indices in positions.items()}

        def digest(value: Value) -> int:
            constant = None if value in known else value.producer(Constant)
            return self._constant_checksum(constant.op) if constant else known.get(value, 0)

        def visit(nodes: Iterable[Node[Op]]) -> None:
            for node in nodes:
                for region in node.regions:
                    visit(region)
                if node in lowered and not isinstance(node.op, Constant):
                    read = [*node.operands, *(result for region in node.regions for result in region.results)]
                    facts = node.op.key(), list(map(digest, read))
                    for index, result in enumerate(node.results):
                        known.setdefault(result, _checksum((facts, index)))

        lowered = lowered_nodes(self.module)
        visit(self.module.body)
        return {node: _checksum(list(map(digest, node.operands[: node.op.count]))) for node in origins}

    def _constant_checksum(self, op: Constant) -> int:
        if id(op) not in self._checksums:
            # The text form may turn a repeated element into a broadcast one, or back.
            stored = compact(op.value) if is_huge_broadcast(op.value) else op.value
            data = np.ascontiguousarray(stored).reshape(-1).view(np.uint8)
            width = op.value.itemsize
            data = data[:width] if np.array_equal(data[width:], data[:-width]) else data
            self._checksums[id(op)] = op, zlib.crc32(data.data, _checksum((str(op.dtype), op.value.shape)))
        return self._checksums[id(op)][1]


def _checksum(facts: object) -> int:
    return zlib.crc32(repr(facts).encode())
