"""float32 between the layers of a float16 model."""

from __future__ import annotations

from irc.ir import Builder, DType, Module, Node, Op, Value, ops
from irc.transforms.base import Analyses, Numerics, Pass, define_pass
from irc.transforms.edit import erase_dead, replace_node
from irc.transforms.exactness import is_discontinuous, is_rounding_visible

# These sum, so their last digits differ from runtime to runtime anyway.
_LAYERS = (ops.Convolution, ops.Dense, ops.MatMul, ops.Attention, ops.Recurrent, ops.Norm)
_COMPUTING = (ops.Unary, ops.Binary, ops.Where, ops.BatchNorm, ops.Rotary, ops.Pool, ops.Reduce, ops.AlongAxis)
_MOVING = (ops.Reshaping, ops.Transpose, ops.Concat, ops.Split, ops.Slice, ops.Pad, ops.Resize)


@define_pass("widen-float16")
class WidenFloat16(Pass):
    """Computes float16 layers in float32, and leaves their results so through the ops that follow.

    Results are rounded where they leave the graph or reach an op that is not widened. Weights keep their type.
    """

    numerics = Numerics.REASSOCIATING
    automatic = False
    requires = ("pruned",)
    preserves = ("pruned", "layout")
    after = ("layout", "simplify")  # which would fold other constants into the widened weights
    before = ("lower",)

    def run(self, module: Module, analyses: Analyses) -> bool:
        b, unrounded = Builder(module), dict[Value, Value]()
        for node in list(module.walk()):
            if node.op == ops.Cast(DType.FLOAT32) and node.operands[0] in unrounded:
                node.result.replace_uses_with(unrounded[node.operands[0]])
                node.erase()
            elif _is_widened(node, unrounded):
                with b.before(node), b.from_source(*node.sources):
                    operands = [unrounded.get(x) or _as_float32(b, x) for x in node.operands]
                    results = b.emit_all(node.op, *operands)
                    rounded = [b.cast(result, DType.FLOAT16) for result in results]
                unrounded.update(zip(rounded, results, strict=True))
                replace_node(node, rounded)
        erase_dead(value.node for value in unrounded)
        return bool(unrounded)


def _as_float32(b: Builder, value: Value) -> Value:
    return b.cast(value, DType.FLOAT32) if value.dtype == DType.FLOAT16 else value


def _is_widened(node: Node[Op], unrounded: dict[Value, Value]) -> bool:
    if not node.results or any(result.dtype != DType.FLOAT16 for result in node.results):
        return False
    if isinstance(node.op, _LAYERS):
        return True
    are_unrounded = [x in unrounded for x in node.operands if x.dtype == DType.FLOAT16 and x.const is None]
    if isinstance(node.op, _MOVING):
        # What joins a cache is rounded, since the whole cache would else be converted twice.
        return any(are_unrounded) and all(are_unrounded)
    if not isinstance(node.op, _COMPUTING) or not any(are_unrounded):
        return False
    return not is_discontinuous(node.op) and not any(map(is_rounding_visible, node.results))
