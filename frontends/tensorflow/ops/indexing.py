"""Gathering, scattering and searching."""

from __future__ import annotations

from irc.frontends.encodings import densify, mark_classes
from irc.frontends.guards import checked_indices
from irc.frontends.lowering import static_axis
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import filled, find_buckets
from irc.ir.sizes import count_above, element_count, positions, sizes_of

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
    return b.emit(ops.Gather(along, batch_dims), x, checked_indices(b, indices))


@lowering("GatherNd")
def gather_nd(b: Builder, node: SourceNode, x: Value, indices: Value) -> Value:
    if not _ignores_bad_indices(node):
        return b.emit(ops.GatherND(), x, checked_indices(b, indices))
    indices = b.cast(indices, DType.INT64)
    is_inside = _is_inside(b, x, indices)
    slices = b.emit(ops.GatherND(), x, b.where(b.unsqueeze(is_inside, [is_inside.rank]), indices, 0))
    return b.where(b.unsqueeze(is_inside, range(is_inside.rank, slices.rank)), slices, 0)


def _ignores_bad_indices(node: SourceNode) -> bool:
    return node.choice("bad_indices_policy", {"": False, "DEFAULT": False, "ERROR": False, "IGNORE": True}, "")


def _is_inside(b: Builder, x: Value, indices: Value) -> Value:
    """For each vector of int64 coordinates, whether it lies in `x`."""
    sizes = b.slice(b.shape(x), 0, 0, b.size(indices, -1))
    fits = b.emit(ops.And(), b.emit(ops.GreaterEqual(), indices, 0), b.emit(ops.Less(), indices, sizes))
    return b.emit(ops.ReduceMin((indices.rank - 1,)), fits)


def scatter_into(b: Builder, node: SourceNode, op: ops.ScatterND, x: Value, indices: Value, updates: Value) -> Value:
    """A scatter under the node's `bad_indices_policy`."""
    if not _ignores_bad_indices(node):
        return b.emit(op, x, checked_indices(b, indices), updates)
    # The new axis makes a list even of one vector of coordinates.
    indices, updates = b.unsqueeze(b.cast(indices, DType.INT64), [0]), b.unsqueeze(updates, [0])
    kept = b.emit(ops.NonZero(), _is_inside(b, x, indices))
    return b.emit(op, x, b.emit(ops.GatherND(), indices, kept), b.emit(ops.GatherND(), updates, kept))


@lowering(*_SCATTERS)
def tensor_scatter(b: Builder, node: SourceNode, x: Value, indices: Value, updates: Value) -> Value:
    updates = b.emit(ops.Neg(), updates) if node.op == "TensorScatterSub" else updates
    return scatter_into(b, node, _SCATTERS[node.op], x, indices, updates)


@lowering("ScatterNd")
def scatter_nd(b: Builder, node: SourceNode, indices: Value, updates: Value, sizes: Value) -> Value:
    return scatter_into(b, node, ops.ScatterND("add"), filled(b, sizes, 0, updates.dtype), indices, updates)


@lowering("SparseToDense")
def sparse_to_dense(b: Builder, node: SourceNode, indices: Value, sizes: Value, values: Value, default: Value) -> Value:
    return densify(b, indices, sizes, values, default)


@lowering("OneHot")
def one_hot(b: Builder, node: SourceNode, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    return mark_classes(b, indices, depth, on, off, node.integer("axis", -1))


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
    checks.require(0 < count <= checks.MAX_COUNT, f"cannot make {count} partitions")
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
    rows, values = b.unsqueeze(rows, [1]), b.unsqueeze(values, [2])
    if node.op == "LowerBound":
        before = b.emit(ops.Less(), rows, values)
    else:  # not `<=`, since NaN has every element before it
        before = b.emit(ops.Not(), b.emit(ops.Less(), values, rows))
    return b.emit(ops.ReduceSum((2,)), b.cast(before, node.dtype("out_type", DType.INT32)))


@lowering("Bucketize")
def bucketize(b: Builder, node: SourceNode, x: Value) -> Value:
    return find_buckets(b, x, node.numbers("boundaries"))
