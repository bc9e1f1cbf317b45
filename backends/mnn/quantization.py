"""Brings a quantised model into the form that `ops/quantized.py` writes.

MNN's int8 tensors are packed, and only its conversions and int8 convolutions take them. So afterwards each `quantize`
that remains is read by `dequantize` alone, and each `dequantize` reads a `quantize` of its own block.
"""

from __future__ import annotations

import attrs
import numpy as np

from irc.backends.mnn.integer_layers import integer_layer, is_conversion, layer_behind
from irc.backends.queries import static_sizes
from irc.backends.weights import Weights
from irc.ir import Block, Builder, DType, Module, Node, Op, Value, ops
from irc.ir.sizes import sizes_of
from irc.transforms import Analyses, Pass, Rule, apply_rules
from irc.transforms.decompositions.registry import DECOMPOSITIONS
from irc.transforms.passes.merge_quantization import MergeQuantization
from irc.transforms.passes.merge_reshapes import MergeReshapes
from irc.transforms.passes.move_quantized import MOVES, MoveQuantized

_ONE = np.float32(1)


@attrs.frozen
class PlaceInt8(Pass):
    """Keeps int8 between the layers that have a kernel for it, and computes all else in floats."""

    name = "place-int8"
    automatic = False
    requires = ("legal",)
    preserves = ("pruned", "layout")
    after = ("simplify", "lower", "cse", "quantize")
    before = ("compress",)

    def run(self, module: Module, analyses: Analyses) -> bool:
        if not any(map(is_conversion, module.walk())):
            return False
        # Legalising may have put reshapes or pads between a layer and its conversions.
        tidying = [*MoveQuantized.rules, *MergeQuantization.rules]
        apply_rules(module, tidying)
        if apply_rules(module, [Rule((ops.Dense,), _dense_as_convolution)]):
            apply_rules(module, [*tidying, *MergeReshapes.rules])
        has_layers = any(map(integer_layer, module.walk()))
        if has_layers:
            apply_rules(module, [Rule(MOVES, _move_floats)])

        def needs_arithmetic(node: Node[Op]) -> bool:
            is_activation = isinstance(node.op, ops.Quantization) and not Weights.made_by(node)
            return is_activation and not (has_layers and is_conversion(node) and node.result.rank == 4)

        apply_rules(module, DECOMPOSITIONS, where=needs_arithmetic)
        _separate_integers(module)
        return True


def _dense_as_convolution(node: Node[ops.Dense], b: Builder) -> Value | None:
    """dense(x, w) = reshape(conv(x as pixels, w as 1x1 filters))"""
    if not (layer := integer_layer(node)):
        return None
    (x, weights, *bias), (width, depth) = node.operands, layer.weights.shape
    filters = b.reshape(b.transpose(weights, (1, 0)), [width, depth, 1, 1])
    op = ops.Conv(strides=(1, 1), layout="channels_first", activation=node.op.activation)
    pixels = b.emit(op, b.reshape(x, [-1, depth, 1, 1]), filters, *bias)
    sizes = static_sizes(node.result.shape)
    return b.reshape(pixels, sizes if sizes.count(-1) <= 1 else [*sizes_of(b, x, 0, -1), width])


def _move_floats(node: Node[Op], b: Builder) -> list[Value] | None:
    """move(quantize(x)) = quantize(move(x)). A layer's int8 results are moved as floats that hold them."""
    qvalues, *rest = node.operands
    quantize = qvalues.producer(ops.Quantize)
    if not quantize or not is_conversion(quantize):
        return None
    x, *parameters = quantize.operands
    if layer_behind(quantize):
        x, parameters = b.emit(ops.Dequantize(), qvalues, _ONE), [b.const(_ONE)]
    return [b.emit(quantize.op.replace(axis=0), part, *parameters) for part in b.emit_all(node.op, x, *rest)]


def _separate_integers(module: Module) -> None:
    """Convert through floats wherever int8 values meet an op, an input or an output that holds them as int32."""
    b = Builder(module)
    conversions = list(filter(is_conversion, module.walk()))
    for node in conversions:
        with b.before(node), b.from_source(*node.sources):
            qvalues = node.operands[0]
            is_own = qvalues.node and is_conversion(qvalues.node) and qvalues.node.block is node.block
            if isinstance(node.op, ops.Dequantize) and not is_own:
                node.set_operand(0, b.emit(ops.Quantize(qvalues.dtype), b.cast(qvalues, DType.FLOAT32), _ONE))
    for node in (node for node in conversions if isinstance(node.op, ops.Quantize)):
        for user, index in [(user, index) for user, index in node.result.uses if not is_conversion(user)]:
            with b.before(_ancestor_in(node.block, user)), b.from_source(*node.sources):
                user.set_operand(index, b.cast(b.emit(ops.Dequantize(), node.result, _ONE), node.result.dtype))


def _ancestor_in(block: Block | None, node: Node[Op]) -> Node[Op]:
    """The node of `block` that is `node` or holds it in a region."""
    while node.block and node.block is not block and node.block.owner:
        node = node.block.owner
    return node
