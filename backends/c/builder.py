"""The builder that the C emitters work on, and their table."""

from __future__ import annotations

from collections.abc import Hashable

import attrs

from irc.backends.c.expressions import SCALAR_OPS
from irc.backends.c.functions import keeps_vectors
from irc.backends.program.builder import Weights
from irc.backends.program.maps import MAPS
from irc.backends.program.maps.elementwise import elementwise
from irc.backends.program.scalars import Scalar
from irc.backends.program.steps import Parameter
from irc.backends.program.strided import StridedBuilder
from irc.backends.program.table import KernelTable
from irc.backends.program.views import Buffer, Recipe, View
from irc.ir import Block, DType, Node, Op, Value
from irc.ir.types import Shape

EMITTERS = KernelTable(fallback=MAPS)
EMITTERS.register(*SCALAR_OPS)(elementwise)


@attrs.frozen
class Panels:
    """The right operand of a product of floats."""

    words: View
    fields: dict[str, Parameter] = attrs.Factory(dict)
    """What else a kernel needs to read them. There is nothing for float32."""


class CBuilder(StridedBuilder):
    table = EMITTERS

    def __init__(self, weights: Weights | None = None, *, reassociate: bool = False, in_bfloat16: bool = False) -> None:
        super().__init__(weights, reassociate=reassociate)
        self.in_bfloat16 = in_bfloat16
        """Whether layers may round the operands of their products to bfloat16."""
        self.restorations: dict[Buffer, Recipe] = {}
        """For each constant that was packed, how to get it back."""
        self.restored: dict[View, View] = {}
        """For each weight that was packed, an equal one that is made from the packed form."""
        self.panels: dict[Hashable, Panels] = {}
        self.product_weights: dict[Block, dict[Shape, list[Value]]] = {}
        """Those that a lookup may share."""

    def can_fuse(self, inner: Scalar, op: Op, dtype: DType) -> bool:
        return keeps_vectors(inner, op, dtype)


def is_whole_weight(view: View) -> bool:
    return view.buffer.kind == "weight" and view.is_whole and 0 not in view.shape


def is_float32(node: Node[Op]) -> bool:
    return node.operands[0].dtype == DType.FLOAT32
