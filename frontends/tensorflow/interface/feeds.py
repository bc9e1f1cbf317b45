"""Works out the types of a graph's inputs, wherever it is cut."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable

from irc.frontends.lowering import Unsupported
from irc.frontends.options import declare_input
from irc.frontends.tensorflow.graph.nodes import Graph, Tensor
from irc.frontends.tensorflow.graph.structure import original
from irc.frontends.tensorflow.importing.graph_ops import PLACEHOLDERS
from irc.frontends.tensorflow.importing.items import Item, Missing
from irc.frontends.tensorflow.interface.endpoints import (
    Readers,
    declared_dtype,
    declared_shape,
    rank_from_readers,
    readers_of,
)
from irc.frontends.tensorflow.interface.request import Request
from irc.ir import Array, Builder, DType, Error, Gap, OptionError, Value, dims
from irc.runtime.folding import known_array

_FIRST_WITH_SCALAR_SHAPES = 22
"""Graphs of an earlier producer write an unknown rank as they write a scalar."""
_CHANNELS_IN_WEIGHTS = {
    "Conv2D": 2, "DepthwiseConv2dNative": 2, "FusedBatchNorm": 0, "FusedBatchNormV2": 0, "FusedBatchNormV3": 0,
}  # fmt: skip


class Feeds:
    """`compute` lowers a tensor of the uncut graph, which tells its type best."""

    def __init__(self, graph: Graph, request: Request, compute: Callable[[Tensor], Item]) -> None:
        self._graph, self._request, self._compute = graph, request, compute

    @functools.cached_property
    def _readers(self) -> Readers:
        return readers_of(self._graph.nodes.values())

    def declare(self, b: Builder, tensor: Tensor) -> Item:
        """The input, or the constant that `--freeze` makes of it."""
        name, node, options = self._request.feeds[tensor], self._graph.nodes[tensor.node], self._request.options
        try:
            dtype, shape, default = self._describe(tensor)
            sizes: list[int | str | None] | None = None if shape is None else list(shape)
            if sizes and sizes[0] is None and name not in options.input_shapes and name not in options.freeze:
                sizes[0] = dims.symbol_name(b.module.fresh_symbol("batch"))
            return declare_input(b, options, name, dtype, sizes, None if name in options.input_shapes else default)
        except Unsupported as reason:
            return Missing(Gap(node.op, node.name, str(reason)))
        except OptionError as error:
            if name in self._request.optional and name not in options.freeze:
                return Missing(error)
            raise

    def _describe(self, tensor: Tensor) -> tuple[DType, tuple[int | None, ...] | None, Array | None]:
        node, default = self._graph.nodes[tensor.node], None
        shape = declared_shape(node, tensor.port)
        if node.op in (*PLACEHOLDERS, "PlaceholderWithDefault"):
            if tensor.port:
                raise OptionError(f"there is no tensor {str(tensor)!r}: a placeholder has one output")
            dtype: DType | None = node.dtype("dtype")
            if node.op not in PLACEHOLDERS and (value := self._computed(tensor)):
                default = known_array(value)
        elif value := self._computed(tensor):
            dtype, shape = value.dtype, tuple(size if isinstance(size, int) else None for size in value.shape)
        else:
            dtype = declared_dtype(node, tensor.port, self._readers)
        if dtype is None:
            raise OptionError(f"the dtype of {str(tensor)!r} cannot be told; cut the graph at a tensor next to it")
        is_ambiguous = shape == () and node.op == "Placeholder" and self._graph.producer < _FIRST_WITH_SCALAR_SHAPES
        if is_ambiguous and self._request.feeds[tensor] in self._request.options.freeze:
            shape = None
        elif shape is None or is_ambiguous:
            rank = rank_from_readers(self._graph.nodes, self._readers, tensor)
            rank = default.ndim if default is not None else rank
            shape = shape if rank is None else (None,) * rank
        return dtype, shape and self._with_channels(tensor, shape), default

    def _with_channels(self, tensor: Tensor, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        """The shape with the depth that a layer's weights demand, so that the signature states and checks it."""
        sizes = list(shape)
        for node, position in self._readers.get(tensor, ()) if len(shape) == 4 else ():
            if position == 0 and node.op in _CHANNELS_IN_WEIGHTS and len(node.inputs) > 1:
                axis = 1 if node.text("data_format", "NHWC") == "NCHW" else 3
                weights = self._graph.nodes.get(original(self._graph.nodes, node.inputs[1]).node)
                if sizes[axis] is None and weights:
                    stored = weights.tensor("value").shape if weights.op == "Const" else declared_shape(weights, 0)
                    sizes[axis] = next(iter((stored or ())[_CHANNELS_IN_WEIGHTS[node.op] :]), None)
        return tuple(sizes)

    def _computed(self, tensor: Tensor) -> Value | None:
        # What lies before a cut may well be broken; that is often why it is cut.
        with contextlib.suppress(Error):
            if isinstance(item := self._compute(tensor), Value):
                return item
        return None
