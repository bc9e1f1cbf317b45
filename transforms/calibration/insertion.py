"""Writes a scheme into its module, in the canonical form."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping

import attrs
import numpy as np

from irc.ir import Array, Builder, DType, Module, Node, Op, TensorType, Value, ops
from irc.transforms.calibration.grids import Grid
from irc.transforms.calibration.scheme import Scheme
from irc.transforms.calibration.weights import Weights


def insert(module: Module, scheme: Scheme) -> None:
    blocks = [module.body, *(region for node in module.walk() for region in node.regions)]
    following = dict(pair for block in blocks for pair in itertools.pairwise([*block, block.terminator]))
    inserter = _Inserter(Builder(module), scheme, following)
    for name, value in module.inputs.items():
        if value in scheme.written:
            inserter.retype_input(name, value)
    for node in scheme.selection.integer:
        inserter.surround(node)
    terminator = module.body.terminator
    for index, value in enumerate(terminator.operands):
        if grid := scheme.outputs.get(inserter.originals.get(value, value)):
            with inserter.b.before(terminator):
                terminator.set_operand(index, inserter.qvalues(value, grid))
    module.body.erase_dead_nodes()


@attrs.define
class _Inserter:
    b: Builder
    scheme: Scheme
    following: Mapping[Node[Op], Node[Op]]
    originals: dict[Value, Value] = attrs.Factory(dict)
    """For each `dequantize` that has taken the place of a value, that value."""
    _made: dict[Hashable, Value] = attrs.Factory(dict)
    """Conversions and weights that later nodes of the same block can read too."""

    def retype_input(self, name: str, value: Value) -> None:
        module, grid = self.b.module, self.scheme.written[value]
        value.type = TensorType(DType.INT8, value.shape)
        if name in module.defaults:
            module.defaults[name] = grid.qvalues(module.defaults[name])
        with self.b.before(next(iter(module.body), module.body.terminator)):
            self._replace(value, list(value.uses), value, grid)

    def surround(self, node: Node[Op]) -> None:
        b = self.b
        with b.before(node), b.from_source(*node.sources):
            for index, grid in self.scheme.read[node].items():
                node.set_operand(index, self._rounded(node.operands[index], grid, node))
            if weights := self.scheme.weights.get(node):
                node.set_operands([node.operands[0], *self._weights(node, weights)])
        for result in self.scheme.selection.results(node):
            assert result.node
            grid, uses = self.scheme.written[result], list(result.uses)
            with b.before(self.following[result.node]), b.from_source(*result.node.sources):
                self._replace(result, uses, self._quantize(result, grid), grid)

    def qvalues(self, value: Value, grid: Grid) -> Value:
        if value.const is not None:
            return self.b.const(grid.qvalues(value.const))
        if value.node and self._is_on(value, grid):
            return value.node.operands[0]
        return self._quantize(value, grid)

    def _is_on(self, value: Value, grid: Grid) -> bool:
        return value in self.originals and self.scheme.written[self.originals[value]] == grid

    def _rounded(self, value: Value, grid: Grid, reader: Node[Op]) -> Value:
        # A region gets a `dequantize` of its own, so that integers cross its edge and not floats.
        if value.node and value.node.block is reader.block and self._is_on(value, grid):
            return value
        key = value, grid, reader.block
        if key not in self._made:
            self._made[key] = self._dequantize(self.qvalues(value, grid), grid)
        return self._made[key]

    def _replace(self, value: Value, uses: list[tuple[Node[Op], int]], qvalues: Value, grid: Grid) -> None:
        rounded = self._dequantize(qvalues, grid)
        self.originals[rounded] = value
        for reader, index in uses:
            reader.set_operand(index, qvalues if isinstance(reader.op, ops.Shape) else rounded)

    def _quantize(self, value: Value, grid: Grid) -> Value:
        return self.b.emit(ops.Quantize(dtype=DType.INT8), value, np.float32(grid.scale), np.int8(grid.zero_point))

    def _dequantize(self, qvalues: Value, grid: Grid) -> Value:
        return self.b.emit(ops.Dequantize(), qvalues, np.float32(grid.scale), np.int8(grid.zero_point))

    def _weights(self, node: Node[Op], weights: Weights) -> list[Value]:
        original = node.operands[1]
        # Only weights that were rounded to the nearest have several readers, so the scale tells the quantised values.
        key = original, weights.axis, weights.scale.tobytes(), node.block
        if key not in self._made:
            self._made[key] = self._constant(weights.qvalues, weights.scale, weights.axis or 0, original.name)
        if (bias := weights.bias_qvalues) is None:
            return [self._made[key]]
        name = node.operands[2].name if len(node.operands) > 2 else ""
        return [self._made[key], self._constant(bias, weights.sum_scale, 0, name)]

    def _constant(self, qvalues: Array, scale: Array, axis: int, name: str) -> Value:
        stored = self.b.const(np.ascontiguousarray(qvalues))
        stored.name = name
        return self.b.emit(ops.Dequantize(axis=axis), stored, scale)
