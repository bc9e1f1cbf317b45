"""The builder that the C emitters work on, and their table."""

from __future__ import annotations

from irc.backends.c.expressions import SCALAR_OPS
from irc.backends.c.functions import keeps_vectors
from irc.backends.c.kernels import PACK
from irc.backends.program.builder import Weights
from irc.backends.program.maps import MAPS
from irc.backends.program.maps.elementwise import elementwise
from irc.backends.program.scalars import Scalar
from irc.backends.program.strided import StridedBuilder
from irc.backends.program.table import KernelTable
from irc.backends.program.views import Buffer, Recipe, View
from irc.ir import DType, Node, Op, dims
from irc.runtime.c import packing
from irc.runtime.c.packing import PANEL_WIDTH

EMITTERS = KernelTable(fallback=MAPS)
EMITTERS.register(*SCALAR_OPS)(elementwise)


class CBuilder(StridedBuilder):
    table = EMITTERS

    def __init__(self, weights: Weights | None = None, *, reassociate: bool = False) -> None:
        super().__init__(weights, reassociate=reassociate)
        self.restorations: dict[Buffer, Recipe] = {}
        """For each weight that was packed, how to get it back."""

    def can_fuse(self, inner: Scalar, op: Op, dtype: DType) -> bool:
        return keeps_vectors(inner, op, dtype)

    def packed(self, filters: View, groups: int = 1) -> View:
        """`[..., outputs]` in panels, for each group: ahead of the run if it is a weight."""
        depth, width = dims.product(filters.shape[:-1]), filters.shape[-1] // groups
        shape = (groups, dims.ceildiv(width, PANEL_WIDTH), depth, PANEL_WIDTH)
        if is_whole_weight(filters):
            source, name = self.multiplier(filters), filters.buffer.name
            panels = self.weights.derive(f"{name}_panels", packing.pack_filters, source, groups, shape=shape)
            self.restorations[filters.buffer] = Recipe(packing.unpack_filters, (panels, filters.shape), at_load=True)
            return panels
        panels = self.alloc(DType.FLOAT32, shape, "panels")
        self.call(PACK, self.reshaped(filters, (depth, groups, width)).transposed((1, 0, 2)), out=panels)
        return panels


def is_whole_weight(view: View) -> bool:
    return view.buffer.kind == "weight" and view.is_whole and 0 not in view.shape


def is_float32(node: Node[Op]) -> bool:
    return node.operands[0].dtype == DType.FLOAT32
