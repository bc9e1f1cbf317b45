"""Lowerings that turn ops into plain NumPy syntax, or pick a kernel that suits the operands."""

from __future__ import annotations

import itertools

from irc.backends.numpy.schedule import Argument, Derived
from irc.backends.numpy.scheduler import Scheduler, is_accumulator, lowering, name_hint
from irc.ir import Node, Op, ops
from irc.runtime.reference import indexing, quantization, shape


@lowering(ops.Identity)
def identity(s: Scheduler, node: Node[Op]) -> Argument:
    return s[node.operands[0]]


@lowering(ops.Split)
def split_into_one(s: Scheduler, node: Node[ops.Split]) -> Argument | None:
    """Its kernel gives a tuple, which a lone variable would not unpack."""
    return s[node.operands[0]] if len(node.results) == 1 else None


@lowering(ops.Reshape)
def reshape(s: Scheduler, node: Node[ops.Reshape]) -> Argument | None:
    x, target = node.operands
    sizes = s.sizes(node.result.shape) if target.const is None else tuple(target.const.tolist())
    return None if sizes is None else s.compute(node.result, "{}.reshape({})", s[x], sizes)


@lowering(ops.Unsqueeze)
def unsqueeze(s: Scheduler, node: Node[ops.Unsqueeze]) -> Argument:
    index = ["None" if axis in node.op.axes else ":" for axis in range(max(node.op.axes, default=-1) + 1)]
    return s.compute(node.result, f"{{}}[{', '.join(index) or '...'}]", s[node.operands[0]])


@lowering(ops.Squeeze)
def squeeze(s: Scheduler, node: Node[ops.Squeeze]) -> Argument:
    return s.compute(node.result, "{}.squeeze({})", s[node.operands[0]], node.op.axes)


@lowering(ops.Transpose)
def transpose(s: Scheduler, node: Node[ops.Transpose]) -> Argument:
    return s.compute(node.result, "{}.transpose({})", s[node.operands[0]], node.op.perm)


@lowering(ops.Slice)
def static_slice(s: Scheduler, node: Node[ops.Slice]) -> Argument | None:
    x, starts, stops = node.operands
    if starts.const is None or stops.const is None or not node.op.axes:
        return None
    index = [":"] * (max(node.op.axes) + 1)
    for axis, start, stop, step in zip(node.op.axes, starts.const, stops.const, node.op.steps, strict=True):
        open_start, open_stop = (start == 0, stop >= ops.END // 2) if step > 0 else (start == -1, stop <= -ops.END // 2)
        index[axis] = f"{'' if open_start else start}:{'' if open_stop else stop}{'' if step == 1 else f':{step}'}"
    return s.compute(node.result, f"{{}}[{', '.join(index)}]", s[x])


@lowering(ops.Gather)
def gather_one(s: Scheduler, node: Node[ops.Gather]) -> Argument | None:
    x, indices = node.operands
    if indices.const is None or indices.rank:
        return None
    return s.compute(node.result, f"{{}}[{':, ' * node.op.axis}{int(indices.const)}]", s[x])


@lowering(ops.ScatterND)
def accumulate(s: Scheduler, node: Node[ops.ScatterND]) -> Argument | None:
    if not is_accumulator(node.operands[0], node.block.owner if node.block else None):
        return None
    operands = [s[operand] for operand in node.operands]
    return s.compute(node.result, indexing.scatter_nd_in_place, *operands, keywords=node.op.attributes())


@lowering(ops.Concat)
def concat_in_place(s: Scheduler, node: Node[ops.Concat]) -> Argument | None:
    """With static offsets, the parts' producers can write straight into the result."""
    axis = node.op.axis
    lengths = [length for part in node.operands if isinstance(length := part.shape[axis], int)]
    if len(lengths) < len(node.operands) or any(
        p.shape[:axis] + p.shape[axis + 1 :] != node.result.shape[:axis] + node.result.shape[axis + 1 :]
        for p in node.operands
    ):
        return None
    arguments = [s[part] for part in node.operands]
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    parts = [
        (argument, (*[slice(None)] * axis, slice(*span))) for argument, span in zip(arguments, bounds, strict=True)
    ]
    return s.compute(node.result, shape.concat, *arguments, keywords={"axis": axis}, parts=parts)


@lowering(ops.MatMulInteger)
def integer_product_by_weights(s: Scheduler, node: Node[ops.MatMulInteger]) -> Argument | None:
    """The weights become floats once, at import, and their actual sizes tell how many terms sum exactly."""
    x, weights, *zero_points = node.operands
    fixed = [weights, *zero_points[1:]]
    arrays = [value.const for value in fixed if value.const is not None]
    if weights.rank != 2 or len(arrays) < len(fixed) or not s.is_fixed(weights):
        return None
    floats = Derived(name_hint(weights), quantization.centre_codes, [s[value] for value in fixed])
    keywords = {"span": quantization.exact_span(*arrays)}
    return s.compute(
        node.result, quantization.matmul_centred, s[x], floats, *(s[z] for z in zero_points[:1]), keywords=keywords
    )
