"""Chooses the fast float32 kernels for activations, norms and attention."""

from __future__ import annotations

import math

import numpy as np

from irc.backends.numpy.builder import EMITTERS, NumpyBuilder, spec_of
from irc.backends.program.steps import Parameter
from irc.backends.program.views import View
from irc.backends.program.weights import array_of, is_filled_weight
from irc.ir import DType, Node, Op, Value, ops
from irc.runtime.numpy import attention, blocked, decoder, rows
from irc.runtime.numpy.blocks import BLOCK
from irc.runtime.registry import Kernel, find_kernel


def activation_name(op: Op | None) -> ops.Activation | None:
    """The op as an activation that the layers' kernels apply, if it is one."""
    return "relu" if isinstance(op, ops.Relu) else "relu6" if op == ops.Clip(0, 6) else None


def _elementwise(p: NumpyBuilder, node: Node[Op], kernel: Kernel, *arguments: Parameter, **keywords: Parameter) -> View:
    return p.compute(node.result, kernel, *arguments, keywords=keywords, elementwise=True)


@EMITTERS.register(ops.Relu, ops.Clip)
def clamp(p: NumpyBuilder, node: Node[Op]) -> View | None:
    (x,), activation = node.operands, activation_name(node.op)
    if not activation or x.dtype != DType.FLOAT32 or x.rank < 2:
        return None
    return _elementwise(p, node, blocked.clamp_blocks, p[x], activation=activation)


@EMITTERS.register(
    ops.Gelu, ops.Erf, ops.Sigmoid, ops.Silu, ops.HardSigmoid, ops.HardSwish, ops.LeakyRelu, ops.Elu, ops.Softplus
)
def several_passes(p: NumpyBuilder, node: Node[Op]) -> View | None:
    (x,) = node.operands
    is_gelu, is_small = isinstance(node.op, ops.Gelu), x.static_shape and math.prod(x.static_shape) <= BLOCK
    if x.dtype != DType.FLOAT32 or not x.rank or (is_small and not is_gelu):
        return None
    if is_gelu:
        return _elementwise(p, node, blocked.gelu_blocks, p[x], **node.op.attributes())
    kernel = find_kernel(node.op)
    assert kernel
    return _elementwise(p, node, blocked.in_blocks, spec_of(kernel), p[x], **node.op.attributes())


@EMITTERS.register(ops.PRelu)
def prelu(p: NumpyBuilder, node: Node[ops.PRelu]) -> View | None:
    x, slopes = node.operands
    per_channel = slopes.shape[-1:] == x.shape[-1:] and all(size == 1 for size in slopes.shape[:-1])
    if x.rank < 2 or x.type != node.result.type or not per_channel or not _runs_along_rows(x, (x.rank - 1,)):
        return None
    is_finite = is_filled_weight(slopes) and np.isfinite(array_of(p[slopes].buffer)).all()
    return _elementwise(p, node, blocked.prelu_blocks, p[x], p[slopes]) if is_finite else None


def _runs_along_rows(x: Value, axes: tuple[int, ...]) -> bool:
    return x.dtype == DType.FLOAT32 and axes == (x.rank - 1,) and isinstance(n := x.shape[-1], int) and 0 < n <= BLOCK


@EMITTERS.register(ops.LayerNorm, ops.RmsNorm)
def norm(p: NumpyBuilder, node: Node[ops.Norm]) -> View | None:
    x, *parameters = node.operands
    if not _runs_along_rows(x, node.op.axes) or any(size != 1 for vector in parameters for size in vector.shape[:-1]):
        return None
    keywords = {"centre": isinstance(node.op, ops.LayerNorm), "epsilon": node.op.epsilon, "any_order": True}
    return p.compute(node.result, rows.norm_rows, *(p[operand] for operand in node.operands), keywords=keywords)


@EMITTERS.register(ops.Softmax)
def softmax(p: NumpyBuilder, node: Node[ops.Softmax]) -> View | None:
    (x,) = node.operands
    return p.compute(node.result, rows.softmax_rows, p[x]) if _runs_along_rows(x, (node.op.axis,)) else None


@EMITTERS.register(ops.Attention)
def attend(p: NumpyBuilder, node: Node[ops.Attention]) -> View | None:
    if node.result.dtype != DType.FLOAT32 or any(x.rank != 4 for x in (node.result, *node.operands[:3])):
        return None
    query, key = node.operands[:2]
    mask = node.op.options(node.operands)[0]
    # A mask per query over other keys than the queries' own is that of a decoder with a cache.
    has_cache = mask and mask.rank > 1 and mask.shape[-2] != 1 and query.shape[2] != key.shape[2]
    if has_cache or not node.op.is_plain(node.operands):
        operands = (p[operand] for operand in node.operands)
        return p.compute(node.result, decoder.attend_cache, *operands, keywords=node.op.attributes())
    keywords = {"scale": node.op.scale, "zero_nan_rows": node.op.zero_nan_rows, "any_order": True}
    return p.compute(node.result, attention.attend_heads, *(p[x] for x in node.operands), keywords=keywords)
