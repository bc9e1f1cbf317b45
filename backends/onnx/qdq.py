"""Spells quantised groups as ONNX Runtime's optimiser wants them, to fuse each into one integer kernel."""

from __future__ import annotations

import math

import attrs
import numpy as np

from irc.backends.onnx.ops.reduction import is_global_mean
from irc.ir import Builder, DType, Module, Node, Op, Value, ops
from irc.ir.sizes import product, sizes_of
from irc.transforms import Analyses, Pass
from irc.transforms.edit import replace_node
from irc.transforms.passes.move_quantized import MOVES
from irc.transforms.quantized import Group, Quantized, dequantized, is_layer, match_group, quantized

WEIGHT_DTYPES = {"auto": None, "u8s8": DType.INT8, "u8u8": DType.UINT8}
"""By the value of `--qdq`. Activations are uint8 in all, since on x86 the runtime leaves many int8 groups in float."""

_FUSED = (
    ops.Conv, ops.Dense, ops.MatMul, ops.Add, ops.Mul, ops.Sigmoid, ops.LeakyRelu, ops.Softmax, ops.Pool, ops.Concat,
    ops.Relu, ops.Clip,
)  # fmt: skip
_SIGN_OFFSET = 128
_MAX_SOFTMAX_STEPS = 0.01  # by which a probability of 1 may be off


def has_integer_form(node: Node[Op]) -> bool:
    op = node.op
    if isinstance(op, ops.Resize):
        return op.mode == "nearest"
    if isinstance(op, ops.AvgPool) and max(op.dilations) > 1:
        return False
    return isinstance(op, (*_FUSED, *MOVES, ops.Pad)) or is_global_mean(node)


@attrs.frozen
class SpellQdq(Pass):
    """Gives a model with quantised layers uint8 activations, int32 biases, and clamps after `quantize`."""

    name = "spell-qdq"
    automatic = False
    requires = ("legal",)
    preserves = ("pruned", "layout")
    after = ("simplify", "lower", "cse", "quantize")  # `simplify` would undo some of it
    before = ("compress",)

    weights: DType | None = None
    """By default int8 only if the model is u8s8 already, since those kernels saturate on x86 without VNNI."""

    def run(self, module: Module, analyses: Analyses) -> bool:
        products = [group for node in module.walk() if _is_product(node.op) and (group := match_group(node))]
        if not products:
            return False
        pairs = {(x.dtype, w.dtype) for x, w in (group.inputs for group in products) if w.const is not None}
        weights = self.weights or (DType.INT8 if pairs == {(DType.UINT8, DType.INT8)} else DType.UINT8)
        b = Builder(module)
        _make_unsigned(b)
        for node in list(module.walk()):
            if node.block and has_integer_form(node) and (group := match_group(node)) and _has_activation(group):
                with b.before(group.nodes[-1]), b.from_source(*node.sources):
                    qvalues = self._spell(b, group, weights)
                replace_node(group.nodes[-1], [qvalues])
        module.body.erase_dead_nodes()
        return True

    def _spell(self, b: Builder, group: Group, weights: DType) -> Value:
        op, operands = group.node.op, list(group.node.operands)
        for index, tensor in enumerate(group.inputs):
            if tensor.const is not None:
                is_weights = index == 1 and _is_product(op)
                operands[index] = _real(b, tensor.with_dtype(weights if is_weights else DType.UINT8))
        if group.bias is not None:
            operands[2] = b.emit(ops.Dequantize(), group.bias, group.sum_scale.astype(np.float32))
        if is_layer(op):
            op = op.replace(activation="none")
        keeps_parameters = len(group.inputs) == 1 and group.inputs[0].has_parameters_of(group.result)
        if isinstance(op, ops.Dense) and group.bias is not None and operands[0].rank != 2:
            qvalues = _dense_on_rows(b, group, operands)
        elif isinstance(op, ops.ReduceMean) and not op.keepdims:
            qvalues = b.squeeze(_qvalues(b, group, b.emit(op.replace(keepdims=True), *operands)), op.axes)
        elif isinstance(op, ops.Relu | ops.Clip):
            qvalues = group.inputs[0].qvalues if keeps_parameters else _qvalues(b, group, operands[0])
        elif isinstance(op, ops.Pad) and keeps_parameters:
            fill = operands[2].const if len(operands) > 2 else np.zeros(())
            assert fill is not None  # or it would be among the inputs
            qvalues = b.emit(op, group.inputs[0].qvalues, operands[1], np.uint8(group.result.qvalue_of(fill.item())))
        elif _is_fused_wrongly(group):
            # A maximum that changes nothing hides the `quantize` from the optimiser.
            qvalues = _qvalues(b, group, b.emit(ops.Max(), b.emit(op, *operands), -math.inf))
        else:
            qvalues = _qvalues(b, group, b.emit(op, *operands))
        for bound, qvalue, limit in zip((ops.Max(), ops.Min()), group.clamp, group.result.limits, strict=True):
            qvalues = qvalues if qvalue == limit else b.emit(bound, qvalues, np.uint8(qvalue))
        return qvalues


def _is_product(op: Op) -> bool:
    return isinstance(op, ops.Conv | ops.Dense | ops.MatMul)


def _has_activation(group: Group) -> bool:
    """Whether its first input varies, unless the op treats all of its inputs alike."""
    return group.inputs[0].const is None or isinstance(group.node.op, ops.Add | ops.Mul | ops.MatMul | ops.Concat)


def _is_fused_wrongly(group: Group) -> bool:
    """QLinearAveragePool counts what overhangs the padding, and QLinearSoftmax rounds `1 / scale` down."""
    op = group.node.op
    if isinstance(op, ops.AvgPool):
        return op.count_pads and op.ceil_mode
    return isinstance(op, ops.Softmax) and float(1 / group.result.scale) % 1 > _MAX_SOFTMAX_STEPS


def _real(b: Builder, tensor: Quantized, qvalues: Value | None = None) -> Value:
    if qvalues is None:
        assert tensor.const is not None
        qvalues = tensor.qvalues if tensor.const is tensor.qvalues.const else b.const(tensor.const)
        qvalues.name = tensor.qvalues.name
    return b.emit(ops.Dequantize(axis=tensor.axis or 0), qvalues, tensor.scale, tensor.zero_point)


def _qvalues(b: Builder, group: Group, y: Value) -> Value:
    return b.emit(ops.Quantize(group.result.dtype), y, group.result.scale, group.result.zero_point)


def _dense_on_rows(b: Builder, group: Group, operands: list[Value]) -> Value:
    """Only `Gemm` takes a bias into its kernel, and only on matrices."""
    x, (depth, width) = group.inputs[0], sizes_of(b, operands[1])
    batch = sizes_of(b, x.qvalues, 0, -1)
    rows = _real(b, x, b.reshape(x.qvalues, [product(b, batch), depth]))
    return b.reshape(_qvalues(b, group, b.emit(ops.Dense(), rows, *operands[1:])), [*batch, width])


def _make_unsigned(b: Builder) -> None:
    """Turn int8 activations into uint8 ones. Whatever else reads or gives int8, such as an output, still does."""
    unsigned: dict[Value, Value] = {}

    def shifted(qvalues: Value, dtype: DType) -> Value:
        offset = _SIGN_OFFSET if dtype == DType.UINT8 else -_SIGN_OFFSET
        return b.cast(b.add(b.cast(qvalues, DType.INT32), offset), dtype)

    def replace(node: Node[Op], results: list[Value]) -> None:
        for old, new in zip(node.results, results, strict=True):
            signed, new.name = shifted(new, DType.INT8), old.name
            unsigned[signed] = new
            old.replace_uses_with(signed)

    for node in list(b.module.walk()):
        with b.before(node), b.from_source(*node.sources):
            if isinstance(node.op, ops.Quantize) and (result := quantized(node.result)) and result.dtype == DType.INT8:
                zero_point = result.with_dtype(DType.UINT8).zero_point
                replace(node, [b.emit(ops.Quantize(DType.UINT8), node.operands[0], result.scale, zero_point)])
            elif isinstance(node.op, MOVES) and node.operands[0] in unsigned:
                replace(node, b.emit_all(node.op, unsigned[node.operands[0]], *node.operands[1:]))
            elif isinstance(node.op, ops.Dequantize):
                x = dequantized(node.result)
                if x and x.dtype == DType.INT8 and x.const is None:
                    qvalues = unsigned.get(x.qvalues) or shifted(x.qvalues, DType.UINT8)
                    node.result.replace_uses_with(_real(b, x.with_dtype(DType.UINT8), qvalues))
    b.module.body.erase_dead_nodes()
