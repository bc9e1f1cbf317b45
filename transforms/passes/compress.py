"""Weight compression."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import attrs
import numpy as np

from irc.ir import Array, Builder, DType, Module, Node, Op, Value, ops
from irc.ir.constant import compact
from irc.ir.packing import packed_rows
from irc.runtime.reference.cast import unpack
from irc.transforms.base import Analyses, Numerics, Pass, define_pass
from irc.transforms.block_quantization import BLOCK, quantize_blocks
from irc.transforms.compressed import is_stored
from irc.transforms.edit import replace_node

_MAX_DENSE_AXES = 4  # every target that has 4-bit layers takes so many
_FLOAT16_RANGE = 2.0**-14, 65504.0
_LARGEST_PEAK = float(np.finfo(np.float32).max) / 4  # so that the range of a block is finite
_LEAST_IMPORTANCE = 0.05  # of the mean: a norm's scale only hints at the size of an input


@define_pass("compress")
class Compress(Pass):
    """Stores weights as float16, as int8 with a scale per output channel, or as int4 with one per 32 inputs.

    Only the weights of float32 layers and lookup tables change, and only from `min_elements` up: biases and other
    small tensors cost little and matter more. A table and its transposed copy are stored once.
    int4 is for dense layers, which may then round their inputs to 8 bits, and for tables; other weights get int8.
    With `portable` it keeps to whole blocks, to scales that fit in float16, and to one zero point for all.
    """

    numerics = Numerics.LOSSY
    automatic = False
    establishes = ("compressed",)
    preserves = ("pruned", "layout", "legal")
    after = ("lower", "cse", "simplify")  # folding would expand float16 weights again

    to: Literal["float16", "int8", "int4"] = "float16"
    min_elements: int = 1024  # smaller tensors, such as biases, save little room and may be sensitive
    portable: bool = False

    def run(self, module: Module, analyses: Analyses) -> bool:
        b, changed = Builder(module), False
        found = [weights for node in module.walk() if (weights := _Weights.of(node, self.min_elements))]
        for weights, *copies in _with_transposed_copies(found):
            readers = [*weights.readers, *(attrs.evolve(x, axis=1 - x.axis) for copy in copies for x in copy.readers)]
            with b.before(weights.node), b.from_source(*weights.node.sources):
                blocks = _as_int4(b, weights, readers, self.portable) if self.to == "int4" else None
                smaller = blocks or (_as_float16 if self.to == "float16" else _as_int8)(b, weights)
                if smaller is None:
                    continue
                transposed = [b.transpose(smaller, (1, 0)) for _ in copies]
            for old, new in zip((weights, *copies), (smaller, *transposed), strict=True):
                replace_node(old.node, [new])
            for reader in readers if blocks else ():
                _permit_rounding(b, reader.node)
            changed = True
        return changed


@attrs.frozen
class _Reader:
    node: Node[Op]
    axis: int
    """That of the weights which runs over its channels or entries."""


@attrs.frozen(eq=False)
class _Weights:
    """A float32 constant, or one that is widened from 16 bits, which only layers and lookups read."""

    node: Node[Op]
    stored: Array
    """bfloat16 is uint16."""
    readers: list[_Reader]

    @classmethod
    def of(cls, node: Node[Op], min_elements: int) -> _Weights | None:
        if not isinstance(node.op, ops.Constant | ops.Cast) or node.result.dtype != DType.FLOAT32:
            return None
        source = node.operands[0] if node.operands else node.result
        packed = source.producer(ops.Unpack)
        stored = (packed.operands[0] if packed else source).const
        if stored is None or source.dtype not in (DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16):
            return None
        if stored.size < max(min_elements, 1) or compact(stored).size < stored.size:
            return None
        readers = _readers(node.result)
        return cls(node, stored, readers) if readers else None


def _widened(stored: Array) -> Array:
    return unpack(stored, dtype="bfloat16", padding=0) if stored.dtype == np.uint16 else np.asarray(stored, np.float32)


def _readers(value: Value, through_transposes: bool = True) -> list[_Reader] | None:
    """None unless each of them uses the value as weights."""
    readers = []
    for user, index in value.uses:
        if isinstance(user.op, ops.Transpose) and through_transposes and (later := _readers(user.result, False)):
            readers += [_Reader(reader.node, user.op.perm[reader.axis]) for reader in later]
        elif (axis := _channel_axis(user, index)) is not None:
            readers.append(_Reader(user, axis))
        else:
            return None
    return readers


def _channel_axis(user: Node[Op], index: int) -> int | None:
    """The axis of an operand's channels, if the node uses it as weights."""
    op, rank = user.op, user.operands[index].rank
    if isinstance(op, ops.Convolution) and index == 1:
        return rank - 1 if op.layout == "channels_last" else 0
    if isinstance(op, ops.Gather) and index == 0 and rank > 1:
        return op.axis
    if isinstance(op, ops.MatMul):
        return rank - 2 + index
    is_matrix = (isinstance(op, ops.Dense) and index == 1) or (isinstance(op, ops.Recurrent) and index in (1, 2))
    return 1 if is_matrix else None


def _with_transposed_copies(found: list[_Weights]) -> Iterator[list[_Weights]]:
    """Each of the weights, followed by the later ones of its block that are its transpose."""
    groups: dict[object, list[_Weights]] = {}
    for weights in found:
        first = weights.stored.ndim == 2 and groups.get(_fingerprint(weights.node, weights.stored.T))
        if first and np.array_equal(first[0].stored, weights.stored.T):
            first.append(weights)
        elif groups.setdefault(_fingerprint(weights.node, weights.stored), group := [weights]) is not group:
            groups[weights] = group
    return iter(groups.values())


def _fingerprint(node: Node[Op], stored: Array) -> object:
    return node.block, stored.dtype, stored.shape, stored.flat[:: stored.size // 64 + 1].tobytes()


def _as_float16(b: Builder, weights: _Weights) -> Value | None:
    if weights.stored.itemsize == 2:
        return None
    with np.errstate(over="ignore"):
        halves = weights.stored.astype(np.float16)
    return b.cast(b.const(halves), DType.FLOAT32) if np.isfinite(halves).all() else None


def _as_int8(b: Builder, weights: _Weights) -> Value | None:
    array, axis = _widened(weights.stored), weights.readers[0].axis
    others = tuple(other for other in range(array.ndim) if other != axis)
    peaks = np.maximum(array.max(others, keepdims=True), -array.min(others, keepdims=True))
    if not np.isfinite(peaks).all() or 4 * peaks.size > array.size:
        return None
    scale = np.maximum(peaks / np.float32(127), np.finfo(np.float32).tiny)
    steps = array / scale
    return b.emit(ops.Dequantize(axis=axis), np.rint(steps, out=steps).astype(np.int8), scale.reshape(-1))


def _as_int4(b: Builder, weights: _Weights, readers: list[_Reader], portable: bool) -> Value | None:
    axis = readers[0].axis
    if weights.stored.ndim != 2 or not all(reader.axis == axis and _reads_blocks(reader) for reader in readers):
        return None
    rows = weights.stored.T if axis else weights.stored
    depth, peak = rows.shape[1], _peak(weights.stored)
    if depth < BLOCK or not peak <= _LARGEST_PEAK:
        return None
    if portable and (depth % BLOCK or not _FLOAT16_RANGE[0] <= peak <= _FLOAT16_RANGE[1]):
        return None
    blocks = quantize_blocks(rows, _widened, _importance(readers, depth), portable=portable)
    qvalues = packed_rows(b, blocks.qvalues, DType.UINT4, depth)
    zero_points = packed_rows(b, blocks.zero_points, DType.UINT4, blocks.scales.shape[1])
    table = b.emit(ops.Dequantize(axis=1, block=BLOCK), qvalues, blocks.scales, zero_points)
    return b.transpose(table, (1, 0)) if axis else table


def _reads_blocks(reader: _Reader) -> bool:
    op, (first, *_) = reader.node.op, reader.node.operands
    if isinstance(op, ops.Gather):
        return op.axis == 0
    if isinstance(op, ops.MatMul):
        return first.rank <= _MAX_DENSE_AXES and not is_stored(first)
    return isinstance(op, ops.Dense)


def _peak(stored: Array) -> float:
    """The largest magnitude, or NaN."""
    parts = map(_widened, np.array_split(stored, stored.size // 2**20 + 1))
    return float(np.max([np.abs(part).max(initial=0) for part in parts]))


def _importance(readers: list[_Reader], depth: int) -> Array | None:
    """How much each input matters, where a norm's scale tells how large it is."""
    for reader in readers:
        # A target may have had the norm written in simpler ops.
        shift = reader.node.operands[0].producer(ops.Add)
        norm = (shift or reader.node).operands[0].producer(ops.Norm, ops.Mul)
        scale = norm.operands[1].const if norm and len(norm.operands) > 1 else None
        if scale is not None and scale.shape == (depth,) and 0 < (peak := np.abs(scale).max()) < np.inf:
            squares = np.square(scale / peak)
            return np.asarray(squares / squares.mean() + _LEAST_IMPORTANCE, np.float32)
    return None


def _permit_rounding(b: Builder, node: Node[Op]) -> None:
    if isinstance(node.op, ops.Dense):
        node.op = node.op.replace(precision="int8")
    elif isinstance(node.op, ops.MatMul):
        with b.before(node), b.from_source(*node.sources):
            replace_node(node, [b.emit(ops.Dense(precision="int8"), *node.operands)])
