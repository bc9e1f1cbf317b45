"""Constants as a file stores them: plain, as float16, or as 8-bit values with a scale per channel."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from irc.ir import Array, DType, Node, Op, Value, ops

# Exporters put only a few such views before a layer's weights. The bound keeps the search linear.
_MAX_VIEWS = 8


@attrs.frozen(eq=False)
class Weights:
    """Stands for `(stored - zero_point) * scale`, or for `stored` in `dtype` where there is no scale."""

    stored: Array
    dtype: DType
    scale: Array | None = None
    """Of the rank of `stored`, and of size 1 on all axes but at most one."""
    zero_point: Array | None = None

    @classmethod
    def plain(cls, array: Array) -> Weights:
        return cls(array, DType.of(array.dtype))

    @classmethod
    def of(cls, value: Value) -> Weights | None:
        """The weights behind a value. Axis moves are looked through, since folding cannot pass a compressed form."""
        views: list[Op] = []
        while len(views) < _MAX_VIEWS and (node := value.producer(ops.Transpose, ops.Unsqueeze, ops.Squeeze)):
            views.append(node.op)
            (value,) = node.operands
        weights = cls._defining(value)
        for op in reversed(views):
            weights = weights and weights._through(op)
        return weights

    @classmethod
    def made_by(cls, node: Node[Op]) -> Weights | None:
        """The weights that a node gives. Such a node needs no op, since each reader stores them in its own way."""
        return cls.of(node.result) if len(node.results) == 1 else None

    @classmethod
    def _defining(cls, value: Value) -> Weights | None:
        if value.const is not None:
            return cls.plain(value.const)
        node = value.producer(ops.Cast, ops.Dequantize)
        if not node or value.dtype != DType.FLOAT32:
            return None
        arrays = [operand.const for operand in node.operands if operand.const is not None]
        if len(arrays) < len(node.operands):
            return None
        if not isinstance(node.op, ops.Dequantize):
            return cls(arrays[0], DType.FLOAT32) if arrays[0].dtype == np.float16 else None
        qvalues, scale, *zero_point = arrays
        if node.op.block or qvalues.dtype not in (np.int8, np.uint8) or not qvalues.size or not (scale >= 0).all():
            return None
        shape = [scale.size if axis == node.op.axis else 1 for axis in range(qvalues.ndim)]
        offset = zero_point[0].reshape(shape) if zero_point else np.zeros(shape, qvalues.dtype)
        return cls(qvalues, DType.FLOAT32, scale.reshape(shape), offset)

    @property
    def is_compressed(self) -> bool:
        return self.stored.dtype != self.dtype.numpy

    @property
    def channel_axis(self) -> int:
        """The axis along which the scale varies; 0 if it does not."""
        return int(np.argmax(self.scale.shape)) if self.scale is not None and self.scale.ndim else 0

    def transposed(self, perm: Sequence[int]) -> Weights:
        return self._viewed(lambda array: array.transpose(perm))

    def _through(self, op: Op) -> Weights:
        if isinstance(op, ops.Transpose):
            return self.transposed(op.perm)
        assert isinstance(op, ops.Squeeze | ops.Unsqueeze)
        return self._viewed(lambda x: x.squeeze(op.axes) if isinstance(op, ops.Squeeze) else np.expand_dims(x, op.axes))

    def _viewed(self, view: Callable[[Array], Array]) -> Weights:
        scale, zero_point = (None if array is None else view(array) for array in (self.scale, self.zero_point))
        return Weights(view(self.stored), self.dtype, scale, zero_point)


def captured_variables(node: Node[Op]) -> list[Value]:
    """What must be passed to the subgraphs of a node's regions. They hold the weights that they read themselves."""
    return [value for value in node.captures() if not Weights.of(value)]
