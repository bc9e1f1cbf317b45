"""Slicing, gathering, scattering and sequences."""

from __future__ import annotations

from irc.backends.emitters import Refusal, dtypes
from irc.backends.onnx import moves
from irc.backends.onnx.graph import EMITTERS, Graph, Tensor
from irc.backends.onnx.kernels import BOOL, BYTES, COMMON, MOVABLE, PLAIN
from irc.backends.refusals import batch_axes, scalar_operand
from irc.formats.onnx import DTYPE_CODES
from irc.ir import Dim, DType, Node, Value, dims, ops

_INT32_MAX = 2**31 - 1


def _bounds(vector: Value, count: int) -> list[Dim | None]:
    return [None] * count if vector.contents is None else list(vector.contents.tolist())


def _clamps_as_python(size: Dim, start: Dim | None, stop: Dim | None) -> bool:
    """Going backward, ONNX starts at 0 where Python is already past it, and its runtime reads a huge stop as none."""
    if start is None or stop is None or (isinstance(stop, int) and stop >= _INT32_MAX):
        return False
    return bool(dims.at_most(-1, start) or dims.at_most(-size, start))


@EMITTERS.register(ops.Slice, dtypes=MOVABLE)
def slice_(g: Graph, node: Node[ops.Slice]) -> Tensor:
    (x, starts, stops), axes, steps = node.operands, node.op.axes, node.op.steps
    if not axes:
        return g.tensor(x)
    firsts, lasts = _bounds(starts, len(axes)), _bounds(stops, len(axes))
    if g.tensor(x).made_by("Shape") and steps == (1,) and isinstance(firsts[0], int) and isinstance(lasts[0], int):
        positions = range((x.static_shape or (0,))[0])[firsts[0] : lasts[0]]
        if positions:
            return moves.pick(g, x, 0, positions)
    source, bounds = g.tensor(x), [moves.int64(g, starts), moves.int64(g, stops)]
    ranges = zip(axes, firsts, lasts, steps, strict=True)
    if not all(step > 0 or _clamps_as_python(x.shape[axis], first, last) for axis, first, last, step in ranges):
        # x[a:b:-k] is x[::-1][-1 - a : -1 - b : k]
        flipped = [axis for axis, step in zip(axes, steps, strict=True) if step < 0]
        source = g.add("Slice", x, [-1] * len(flipped), [-ops.END] * len(flipped), flipped, [-1] * len(flipped))
        signs, offsets = [1 if step > 0 else -1 for step in steps], [int(step < 0) for step in steps]
        bounds = [g.add("Sub", g.add("Mul", bound, signs), offsets) for bound in bounds]
        steps = tuple(map(abs, steps))
    return g.add("Slice", source, *bounds, axes, None if set(steps) == {1} else steps)


@EMITTERS.register(ops.Gather, dtypes=MOVABLE, unless=batch_axes)
def gather(g: Graph, node: Node[ops.Gather]) -> Tensor:
    x, indices = node.operands
    if g.tensor(x).made_by("Shape") and indices.const is not None and indices.rank == 1 and indices.const.size:
        return moves.pick(g, x, 0, indices.const.tolist())
    return g.add("Gather", x, moves.indices(g, indices), axis=node.op.axis)


@EMITTERS.register(ops.GatherElements, dtypes=MOVABLE)
def gather_elements(g: Graph, node: Node[ops.GatherElements]) -> Tensor:
    x, indices = node.operands
    return g.add("GatherElements", x, moves.indices(g, indices), axis=node.op.axis)


@EMITTERS.register(ops.GatherND, dtypes=MOVABLE)
def gather_nd(g: Graph, node: Node[ops.GatherND]) -> Tensor:
    x, indices = node.operands
    return g.add("GatherND", x, moves.int64(g, indices), batch_dims=node.op.batch_dims or None)


@EMITTERS.register(ops.ScatterElements, ops.ScatterND, dtypes=PLAIN - dtypes("float16"))
def scatter(g: Graph, node: Node[ops.ScatterElements | ops.ScatterND]) -> Tensor:
    (x, indices, updates), op = node.operands, node.op
    reduction = None if op.reduction == "none" else op.reduction
    if isinstance(op, ops.ScatterND):
        return g.add("ScatterND", x, moves.int64(g, indices), updates, reduction=reduction)
    return g.add("ScatterElements", x, moves.indices(g, indices), updates, axis=op.axis, reduction=reduction)


@EMITTERS.register(ops.NonZero, dtypes=PLAIN, unless=scalar_operand)
def nonzero(g: Graph, node: Node[ops.NonZero]) -> Tensor:
    (x,) = node.operands
    has_kernel = x.dtype in dtypes("bool uint8 int32 int64 float32")
    return moves.transpose(g, g.add("NonZero", x if has_kernel else moves.cast(g, x, DType.BOOL)), (1, 0))


@EMITTERS.register(ops.TopK, dtypes=COMMON | BYTES)
def top_k(g: Graph, node: Node[ops.TopK]) -> list[Tensor]:
    x, k = node.operands
    if k.const == 0:  # the checker wants a positive number
        nothing = g.add("Slice", x, [0], [0], [node.op.axis])
        return [nothing, g.add("Cast", nothing, to=DTYPE_CODES[DType.INT64])]
    count = moves.unsqueeze(g, moves.int64(g, k), [0])
    return g.add_all("TopK", 2, x, count, axis=node.op.axis, largest=node.op.largest)


@EMITTERS.register(ops.Unique, dtypes=dtypes("float32 float64 int8 int64"))
def unique(g: Graph, node: Node[ops.Unique]) -> list[Tensor]:
    return g.add_all("Unique", 4, *node.operands, axis=node.op.axis, sorted=node.op.sort)


@EMITTERS.register(ops.SequenceEmpty)
def sequence_empty(g: Graph, node: Node[ops.SequenceEmpty]) -> Tensor:
    return g.add("SequenceEmpty", dtype=DTYPE_CODES[node.op.dtype])


def _in_sequences(kinds: frozenset[DType]) -> Refusal:
    """A sequence cannot be cast to a dtype that has a kernel."""
    return lambda node: None if node.operands[0].dtype in kinds else f"on {node.operands[0].dtype}"


@EMITTERS.register(ops.SequenceOf, unless=_in_sequences(PLAIN))
def sequence_of(g: Graph, node: Node[ops.SequenceOf]) -> Tensor:
    return g.add("SequenceConstruct", *node.operands)


@EMITTERS.register(ops.SequenceLength)
def sequence_length(g: Graph, node: Node[ops.SequenceLength]) -> Tensor:
    return g.add("SequenceLength", *node.operands)


@EMITTERS.register(ops.SequenceAt, ops.SequenceErase)
def sequence_at(g: Graph, node: Node[ops.SequenceAt | ops.SequenceErase]) -> Tensor:
    sequence, position = node.operands
    return g.add(type(node.op).__name__, sequence, moves.indices(g, position))


@EMITTERS.register(ops.SequenceInsert)
def sequence_insert(g: Graph, node: Node[ops.SequenceInsert]) -> Tensor:
    sequence, element, *position = node.operands
    return g.add("SequenceInsert", sequence, element, *(moves.indices(g, value) for value in position))


@EMITTERS.register(ops.SequenceSplit, unless=_in_sequences(COMMON | BOOL))
def sequence_split(g: Graph, node: Node[ops.SequenceSplit]) -> Tensor:
    x, *sizes = node.operands
    lengths = [moves.indices(g, value) for value in sizes]
    return g.add("SplitToSequence", x, *lengths, axis=node.op.axis, keepdims=bool(sizes))


@EMITTERS.register(ops.SequenceConcat)
def sequence_concat(g: Graph, node: Node[ops.SequenceConcat]) -> Tensor:
    return g.add("ConcatFromSequence", *node.operands, axis=node.op.axis, new_axis=node.op.stack)
