"""Conversion to one channel layout."""

from __future__ import annotations

from irc.ir import Builder, Module, Node, Value, ops
from irc.transforms.base import Analyses, Pass, define_pass
from irc.transforms.passes.cancel_transposes import CancelTransposes
from irc.transforms.passes.move_quantized import MoveQuantized
from irc.transforms.permute import transposed
from irc.transforms.rewrite import Rule, apply_rules


@define_pass("layout")
class SetLayout(Pass):
    """Gives every spatial op the layout `to`, and cancels the transposes that this puts between them.

    Inputs and outputs keep their axis order.
    """

    automatic = False
    requires = ("pruned",)
    establishes = ("layout",)
    preserves = ("pruned",)
    before = ("simplify",)

    to: ops.Layout = "channels_last"

    def run(self, module: Module, analyses: Analyses) -> bool:
        if not apply_rules(module, [Rule((ops.Spatial,), self.convert)]):
            return False
        CancelTransposes().run(module, analyses)
        # Even at -O0, a transpose must not come between a layer and its `dequantize` or `quantize`.
        apply_rules(module, MoveQuantized.rules)
        return True

    def convert(self, node: Node[ops.Spatial], b: Builder) -> Value | None:
        """op(x) = transpose(op(transpose(x))), with the inner op in the other layout."""
        if node.op.layout == self.to:
            return None
        op, (x, *rest) = node.op.replace(layout=self.to), node.operands
        there = ops.Transpose(op.pack(0, node.op.spatial_axes(x.rank), node.op.channel_axis(x.rank)))
        if isinstance(op, ops.Convolution):
            window_first = ops.Transpose((*range(2, x.rank), 1, 0))
            rest[0] = transposed(b, rest[0], window_first.perm if self.to == "channels_last" else window_first.inverse)
        return b.transpose(b.emit(op, transposed(b, x, there.perm), *rest), there.inverse)
