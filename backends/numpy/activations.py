"""Chooses the fast float32 kernels for activations, norms and attention."""

from __future__ import annotations

import math

from irc.backends.numpy.schedule import Argument
from irc.backends.numpy.scheduler import Scheduler, lowering
from irc.ir import DType, Node, Op, Value, ops
from irc.runtime.numpy import attention, blocked, rows
from irc.runtime.numpy.blocks import BLOCK
from irc.runtime.registry import Kernel, find_kernel


def activation_of(node: Node[Op]) -> ops.Activation | None:
    """The node as a fused activation, if it is one."""
    return "relu" if isinstance(node.op, ops.Relu) else "relu6" if node.op == ops.Clip(0, 6) else None


def _elementwise(s: Scheduler, node: Node[Op], kernel: Kernel, *arguments: Argument, **keywords: Argument) -> Argument:
    return s.compute(node.result, kernel, *arguments, keywords=keywords, elementwise=True, strided_out=True)


@lowering(ops.Relu, ops.Clip)
def clamp(s: Scheduler, node: Node[Op]) -> Argument | None:
    (x,), activation = node.operands, activation_of(node)
    if not activation or x.dtype != DType.FLOAT32 or x.rank < 2:
        return None
    return _elementwise(s, node, blocked.clamp_blocks, s[x], activation=activation)


@lowering(
    ops.Gelu, ops.Erf, ops.Sigmoid, ops.Silu, ops.HardSigmoid, ops.HardSwish, ops.LeakyRelu, ops.Elu, ops.Softplus
)
def several_passes(s: Scheduler, node: Node[Op]) -> Argument | None:
    (x,) = node.operands
    is_gelu, is_small = isinstance(node.op, ops.Gelu), x.static_shape and math.prod(x.static_shape) <= BLOCK
    if x.dtype != DType.FLOAT32 or not x.rank or (is_small and not is_gelu):
        return None
    if is_gelu:
        return _elementwise(s, node, blocked.gelu_blocks, s[x], **node.op.attributes())
    return _elementwise(s, node, blocked.in_blocks, find_kernel(node.op), s[x], **node.op.attributes())


@lowering(ops.PRelu)
def prelu(s: Scheduler, node: Node[ops.PRelu]) -> Argument | None:
    x, slopes = node.operands
    per_channel = slopes.shape[-1:] == x.shape[-1:] and all(size == 1 for size in slopes.shape[:-1])
    if x.rank < 2 or x.type != node.result.type or not per_channel or not _runs_along_rows(x, (x.rank - 1,)):
        return None
    return _elementwise(s, node, blocked.prelu_blocks, s[x], s[slopes]) if s.is_fixed(slopes) else None


def _runs_along_rows(x: Value, axes: tuple[int, ...]) -> bool:
    return x.dtype == DType.FLOAT32 and axes == (x.rank - 1,) and isinstance(n := x.shape[-1], int) and 0 < n <= BLOCK


@lowering(ops.LayerNorm, ops.RmsNorm)
def norm(s: Scheduler, node: Node[ops.Norm]) -> Argument | None:
    x, *parameters = node.operands
    if not _runs_along_rows(x, node.op.axes) or any(size != 1 for p in parameters for size in p.shape[:-1]):
        return None
    keywords = {"centre": isinstance(node.op, ops.LayerNorm), "epsilon": node.op.epsilon, "any_order": True}
    return s.compute(node.result, rows.norm_rows, *(s[operand] for operand in node.operands), keywords=keywords)


@lowering(ops.Softmax)
def softmax(s: Scheduler, node: Node[ops.Softmax]) -> Argument | None:
    (x,) = node.operands
    return s.compute(node.result, rows.softmax_rows, s[x]) if _runs_along_rows(x, (node.op.axis,)) else None


@lowering(ops.Attention)
def attend(s: Scheduler, node: Node[ops.Attention]) -> Argument | None:
    if node.result.dtype != DType.FLOAT32 or any(x.rank != 4 for x in (node.result, *node.operands[:3])):
        return None
    operands = [s[operand] for operand in node.operands]
    return s.compute(
        node.result, attention.attend_heads, *operands, keywords={"scale": node.op.scale, "any_order": True}
    )
