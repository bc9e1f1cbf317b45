"""Chooses the fast float32 kernels for activations and norms."""

from __future__ import annotations

import math

from irc.backends.numpy.schedule import Argument
from irc.backends.numpy.scheduler import Scheduler, lowering
from irc.ir import DType, Node, Op, Value, ops
from irc.runtime.kernels import blocked, epilogue
from irc.runtime.kernels.workspace import BLOCK, in_blocks
from irc.runtime.registry import Kernel, find_kernel


def activation_of(node: Node[Op]) -> ops.Activation | None:
    """The node as a fused activation, if it is one."""
    return "relu" if isinstance(node.op, ops.Relu) else "relu6" if node.op == ops.Clip(0, 6) else None


def _in_blocks(s: Scheduler, node: Node[Op], kernel: Kernel | None, keywords: dict[str, Argument]) -> Argument:
    x = s[node.operands[0]]
    return s.compute(node.result, in_blocks, kernel, x, keywords=keywords, elementwise=True, strided_out=True)


@lowering(ops.Relu, ops.Clip)
def clamp(s: Scheduler, node: Node[Op]) -> Argument | None:
    (x,), activation = node.operands, activation_of(node)
    if not activation or x.dtype != DType.FLOAT32 or x.rank < 2:
        return None
    return _in_blocks(s, node, epilogue.clamp_block, {"activation": activation})


@lowering(
    ops.Gelu, ops.Erf, ops.Sigmoid, ops.Silu, ops.HardSigmoid, ops.HardSwish, ops.LeakyRelu, ops.Elu, ops.Softplus
)
def several_passes(s: Scheduler, node: Node[Op]) -> Argument | None:
    (x,) = node.operands
    is_gelu, is_small = isinstance(node.op, ops.Gelu), x.static_shape and math.prod(x.static_shape) <= BLOCK
    if x.dtype != DType.FLOAT32 or not x.rank or (is_small and not is_gelu):
        return None
    return _in_blocks(s, node, blocked.gelu_block if is_gelu else find_kernel(node.op), node.op.attributes())


def _runs_along_rows(x: Value, axes: tuple[int, ...]) -> bool:
    return x.dtype == DType.FLOAT32 and axes == (x.rank - 1,) and isinstance(n := x.shape[-1], int) and 0 < n <= BLOCK


@lowering(ops.LayerNorm, ops.RmsNorm)
def norm(s: Scheduler, node: Node[ops.Norm]) -> Argument | None:
    x, *parameters = node.operands
    if not _runs_along_rows(x, node.op.axes) or any(size != 1 for p in parameters for size in p.shape[:-1]):
        return None
    keywords = {"centre": isinstance(node.op, ops.LayerNorm), "epsilon": node.op.epsilon}
    return s.compute(node.result, blocked.norm_rows, *(s[operand] for operand in node.operands), keywords=keywords)


@lowering(ops.Softmax)
def softmax(s: Scheduler, node: Node[ops.Softmax]) -> Argument | None:
    (x,) = node.operands
    return s.compute(node.result, blocked.softmax_rows, s[x]) if _runs_along_rows(x, (node.op.axis,)) else None
