"""What the emitters of dense layers, convolutions and pools share."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

import attrs

from irc.backends.numpy import forms
from irc.backends.numpy.builder import NumpyBuilder, spec_of
from irc.backends.numpy.emitters.activations import activation_name
from irc.backends.program.fusion import Layer, layer_from
from irc.backends.program.scalars import Element
from irc.backends.program.steps import Call, Map, Parameter
from irc.backends.program.views import View
from irc.ir import DType, Node, Op, TensorType, Value, ops
from irc.runtime.numpy import images
from irc.runtime.registry import Kernel


def layer_of(node: Node[Any], free: Container[Node[Op]]) -> Layer:
    return layer_from(node, free, lambda op: activation_name(op) is not None)


def epilogue_of(layer: Layer, view_of: Callable[[Value], View]) -> dict[str, Parameter]:
    residual = {"residual": view_of(layer.residual)} if layer.residual else {}
    return residual | ({"activation": activation_name(layer.activation)} if layer.activation else {})


def is_float32(node: Node[Op]) -> bool:
    return node.operands[0].dtype == DType.FLOAT32


@attrs.frozen
class Image:
    """A window op seen in two dimensions: a sequence becomes an image one pixel wide."""

    p: NumpyBuilder
    node: Node[Any]

    @property
    def op(self) -> ops.Windowed:
        op: ops.Windowed = self.node.op
        return op

    @property
    def x(self) -> Value:
        return self.node.operands[0]

    def pair(self, values: Any, neutral: Any = 1) -> tuple[Any, Any]:
        return (*values, neutral)[0], (*values, neutral)[1]

    def lifted_type(self, value: Value) -> TensorType:
        return TensorType(value.dtype, value.shape if value.rank == 4 else (*value.shape[:2], 1, value.shape[2]))

    def lift(self, value: Value) -> View:
        if value.rank == 4:
            return self.p[value]
        return self.p.call(
            forms.INDEX, self.p[value], (forms.ALL, forms.ALL, None), type_=self.lifted_type(value), name="image"
        )

    def padded(self, excess: tuple[int, int] = (0, 0), fill: float = 0) -> View:
        pairs = zip(self.pair(self.op.pads, (0, 0)), excess, strict=True)
        pads = tuple((before, after + extra) for (before, after), extra in pairs)
        image = self.lift(self.x)
        if not any(map(any, pads)):
            return image
        sizes = self.x.shape[1:-1] if self.x.rank == 4 else (self.x.shape[1], 1)
        shape = (self.x.shape[0], *(size + sum(pair) for size, pair in zip(sizes, pads, strict=True)), self.x.shape[-1])
        type_, keywords = TensorType(self.x.dtype, shape), {"pads": pads} | ({"fill": fill} if fill else {})
        known = self.p.known_shape(type_)
        if known is None or self.x.rank != 4 or not self.p.can_move(self.x, self.node):
            return self.p.call(images.pad_image, image, type_=type_, name="padded", keywords=keywords)
        padded = interior = self.p.alloc(self.x.dtype, known, "padded")
        for axis, (before, _) in enumerate(pads, 1):
            interior = interior.sliced(axis, before, image.shape[axis])
        self.p.add(Map(Element(interior), Element(image)))
        self.p.add(Call(spec_of(images.fill_border), (), (padded,), keywords))
        return padded

    def geometry(self) -> dict[str, Parameter]:
        steps = {"strides": self.pair(self.op.strides), "dilations": self.pair(self.op.dilations)}
        return {name: pair for name, pair in steps.items() if pair != (1, 1)}

    def compute(self, result: Value, kernel: Kernel, *arguments: Parameter, keywords: dict[str, Parameter]) -> View:
        if result.rank == 4:
            return self.p.compute(result, kernel, *arguments, keywords=keywords, strided_out=True)
        image = self.p.call(kernel, *arguments, type_=self.lifted_type(result), name="image", keywords=keywords)
        return self.p.compute(result, forms.INDEX, image, (forms.ALL, forms.ALL, 0))


def is_image_op(node: Node[ops.Windowed]) -> bool:
    op = node.op
    return (
        is_float32(node)
        and node.operands[0].rank in (3, 4)
        and op.layout == "channels_last"
        and not isinstance(op.pads, str)
    )
