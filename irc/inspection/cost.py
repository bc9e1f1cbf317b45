"""Estimates of a module's arithmetic and memory."""

from __future__ import annotations

import math
from collections.abc import Mapping

import attrs

from irc.inspection.sizes import implied_sizes
from irc.ir import Block, Dim, Module, Node, Op, TensorType, Value, dims, ops


@attrs.frozen
class Cost:
    """For one run. A multiply-add is two FLOPs."""

    flops: int
    peak_activation_bytes: int
    assumed_sizes: Mapping[str, int]
    """What stands in for the dynamic sizes of the inputs."""
    is_lower_bound: bool
    """Whether there are loops, which count once, or sizes that depend on data, which count as 1."""


def estimate(module: Module) -> Cost:
    implied, assumed = implied_sizes(module), dict[str, int]()
    for value in module.body.arguments:
        shape = value.type.shape or ()
        for axis, size in enumerate(shape):
            for name in sorted(dims.symbols(size)):
                assumed.setdefault(name, implied.get(name, 1 if axis == 0 else 224 if len(shape) > 3 else 128))
    meter = _Meter(assumed)
    peak = meter.peak_bytes(module.body)
    return Cost(meter.block_flops(module.body), peak, assumed, meter.is_lower_bound)


def node_flops(module: Module, sizes: Mapping[str, int]) -> dict[Node[Op], int]:
    """A node with regions counts what they hold."""
    meter = _Meter(sizes)
    return {node: meter.flops(node) for node in module.walk()}


@attrs.define
class _Meter:
    sizes: Mapping[str, int]
    is_lower_bound: bool = False

    def size(self, dim: Dim) -> int:
        size = dims.substitute(dim, self.sizes)
        self.is_lower_bound |= not isinstance(size, int)
        return max(size, 0) if isinstance(size, int) else 1

    def shape(self, value: Value) -> tuple[int, ...]:
        """A sequence counts as empty."""
        return tuple(map(self.size, value.shape)) if isinstance(value.type, TensorType) else (0,)

    def elements(self, value: Value) -> int:
        return math.prod(self.shape(value))

    def block_flops(self, block: Block) -> int:
        return sum(map(self.flops, block))

    def flops(self, node: Node[Op]) -> int:
        if isinstance(node.op, ops.If):
            return max(map(self.block_flops, node.regions))
        if node.regions:
            self.is_lower_bound = True
            return sum(map(self.block_flops, node.regions))
        return node.op.flops(*map(self.shape, (node.results[0], *node.operands))) if node.results else 0

    def peak_bytes(self, block: Block) -> int:
        """The most that inputs and results take at once, if each is freed after its last use and none is shared."""
        last_reader = {value: node for node in (*block, block.terminator) for value in node.reads()}
        live = {value: self.elements(value) * value.dtype.numpy.itemsize for value in block.arguments}
        peak = total = sum(live.values())
        for node in block:
            if not isinstance(node.op, ops.Constant):
                born = {value: self.elements(value) * value.dtype.numpy.itemsize for value in node.results}
                live |= born
                total += sum(born.values())
                peak = max(peak, total + max(map(self.peak_bytes, node.regions), default=0))
                total -= sum(live.pop(v, 0) for v in (*node.reads(), *born) if last_reader.get(v, node) is node)
        return peak
