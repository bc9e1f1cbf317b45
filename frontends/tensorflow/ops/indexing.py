"""Gathering, scattering and searching."""

from __future__ import annotations

from irc.frontends.compositions import filled
from irc.frontends.lowering import normalise_axis
from irc.frontends.sizes import as_indices, element_count, positions, sizes_of
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.frontends.tensorflow.ops.common import count_above, static_axis
from irc.ir import Builder, DType, Value, checks, ops

_SCATTERS = {
    "TensorScatterAdd": ops.ScatterND("add"),
    "TensorScatterMax": ops.ScatterND("max"),
    "TensorScatterMin": ops.ScatterND("min"),
    "TensorScatterSub": ops.ScatterND("add"),
    "TensorScatterUpdate": ops.ScatterND(),
}

INPUT_RANKS.update(LowerBound={0: 2, 1: 2}, UpperBound={0: 2, 1: 2})


@lowering("Gather", "GatherV2")
def gather(b: Builder, node: SourceNode, x: Value, indices: Value, axis: Value | None = None) -> Value:
    batch_dims = node.integer("batch_dims", 0)
    if batch_dims < 0:
        batch_dims += indices.rank
    along = static_axis(axis, x.rank) if axis else batch_dims
    return b.emit(ops.Gather(along, batch_dims), x, as_indices(b, indices))


@lowering("GatherNd")
def gather_nd(b: Builder, node: SourceNode, x: Value, indices: Value) -> Value:
    _require_strict_indices(node)
    return b.emit(ops.GatherND(), x, as_indices(b, indices))


def _require_strict_indices(node: SourceNode) -> None:
    node.choice("bad_indices_policy", dict.fromkeys(("", "DEFAULT", "ERROR")), "")


@lowering(*_SCATTERS)
def tensor_scatter(b: Builder, node: SourceNode, x: Value, indices: Value, updates: Value) -> Value:
    _require_strict_indices(node)
    updates = b.emit(ops.Neg(), updates) if node.op == "TensorScatterSub" else updates
    return b.emit(_SCATTERS[node.op], x, as_indices(b, indices), updates)


@lowering("ScatterNd")
def scatter_nd(b: Builder, node: SourceNode, indices: Value, updates: Value, sizes: Value) -> Value:
    _require_strict_indices(node)
    return b.emit(ops.ScatterND("add"), filled(b, sizes, 0, updates.dtype), as_indices(b, indices), updates)


@lowering("SparseToDense")
def sparse_to_dense(b: Builder, node: SourceNode, indices: Value, sizes: Value, values: Value, default: Value) -> Value:
    rows = b.unsqueeze(indices, range(indices.rank, 2))
    return b.emit(ops.ScatterND(), b.expand(default, sizes), rows, b.expand(values, [b.size(rows, 0)]))


@lowering("OneHot")
def one_hot(b: Builder, node: SourceNode, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    """An index out of range, negative ones included, turns nothing on."""
    rank = indices.rank + 1
    axis = normalise_axis(node.integer("axis", -1), rank)
    classes = positions(b, depth, 0, rank - axis)
    return b.where(b.emit(ops.Equal(), b.unsqueeze(b.cast(indices, DType.INT64), [axis]), classes), on, off)


@lowering("Where")
def where(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(ops.NonZero(), x)


@lowering("ListDiff")
def list_diff(b: Builder, node: SourceNode, x: Value, y: Value) -> list[Value]:
    """The elements of `x` that `y` lacks, and their positions."""
    checks.check_rank(x, 1, "x")
    absent = b.emit(ops.ReduceMin((1,)), b.emit(ops.NotEqual(), b.unsqueeze(x, [1]), y))
    places = b.squeeze(b.emit(ops.NonZero(), absent), [1])
    return [b.emit(ops.Gather(), x, places), b.cast(places, node.dtype("out_idx", DType.INT32))]


@lowering("DynamicPartition")
def dynamic_partition(b: Builder, node: SourceNode, x: Value, partitions: Value) -> list[Value]:
    count = node.integer("num_partitions")
    checks.require(0 < count <= 2**20, f"cannot make {count} partitions")
    members = (b.emit(ops.NonZero(), b.emit(ops.Equal(), partitions, number)) for number in range(count))
    return [b.emit(ops.GatherND(), x, places) for places in members]


@lowering("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(b: Builder, node: SourceNode, *operands: Value) -> Value:
    """Row `indices[m][i]` of the result is `data[m][i]`. The operands are all the indices, then all the data."""
    count = len(operands) // 2
    checks.require(count and len(operands) == 2 * count, "needs as many index tensors as data tensors")
    pairs = zip(operands[:count], operands[count:], strict=True)
    rows = b.concat([b.reshape(x, [element_count(b, at), *sizes_of(b, x, at.rank)]) for at, x in pairs], 0)
    places = b.concat([b.reshape(at, [element_count(b, at)]) for at in operands[:count]], 0)
    # Gathering, not scattering, the rows keeps track of sizes, which is what graphs mostly stitch.
    numbers = positions(b, b.size(places, 0))
    sources = b.emit(
        ops.ScatterElements(0, "max"), filled(b, [count_above(b, places)], 0, DType.INT64), places, numbers
    )
    return b.emit(ops.Gather(), rows, sources)


@lowering("Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2")
def unique(b: Builder, node: SourceNode, x: Value, axis: Value | None = None) -> list[Value]:
    along = static_axis(axis, x.rank) if axis and axis.shape != (0,) else 0
    values, _, inverse, counts = b.emit_all(ops.Unique(along, sort=False), x)
    numbers = [inverse, counts] if "Counts" in node.op else [inverse]
    return [values, *(b.cast(vector, node.dtype("out_idx", DType.INT32)) for vector in numbers)]


@lowering("LowerBound", "UpperBound")
def search_sorted(b: Builder, node: SourceNode, rows: Value, values: Value) -> Value:
    checks.check_rank(rows, 2, "the sorted inputs")
    precedes = ops.Less() if node.op == "LowerBound" else ops.LessEqual()
    before = b.emit(precedes, b.unsqueeze(rows, [1]), b.unsqueeze(values, [2]))
    return b.emit(ops.ReduceSum((2,)), b.cast(before, node.dtype("out_type", DType.INT32)))


@lowering("Bucketize")
def bucketize(b: Builder, node: SourceNode, x: Value) -> Value:
    """Counts the boundaries that `x` is not below, so NaN lands in the last bucket."""
    dtype = DType.FLOAT64 if x.dtype == DType.FLOAT64 else DType.FLOAT32
    below = b.emit(ops.Less(), b.unsqueeze(b.cast(x, dtype), [x.rank]), b.const(node.numbers("boundaries"), dtype))
    return b.emit(ops.ReduceSum((x.rank,)), b.cast(b.emit(ops.Not(), below), DType.INT32))
