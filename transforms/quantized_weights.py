"""Quantised constants, and the changes to them that need no rounding."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from irc.ir import Array, Builder, DType, Value, ops

MOVABLE_DTYPES = (DType.INT8, DType.UINT8, DType.INT16, DType.UINT16, DType.INT32)
"""The dtypes of quantised values that any op can move."""


@attrs.frozen(eq=False)
class QuantizedWeights:
    """The operands of a `dequantize` of constants. The scale and zero point have the rank of `qvalues`."""

    qvalues: Array
    scale: Array
    zero_point: Array | None
    name: str = ""

    @classmethod
    def of(cls, value: Value) -> QuantizedWeights | None:
        node = value.producer(ops.Dequantize)
        if not node or node.op.block or node.operands[0].dtype not in MOVABLE_DTYPES:
            return None
        arrays = [array for operand in node.operands if (array := operand.const) is not None]
        if len(arrays) < len(node.operands) or not arrays[0].size:
            return None
        qvalues, scale, *zero_point = arrays
        shape = [scale.size if axis == node.op.axis else 1 for axis in range(qvalues.ndim)]
        return cls(
            qvalues, scale.reshape(shape), zero_point[0].reshape(shape) if zero_point else None, node.operands[0].name
        )

    @property
    def axis(self) -> int | None:
        """The axis along which the scale varies."""
        return int(np.argmax(self.scale.shape)) if self.scale.size > 1 else None

    def emit(self, b: Builder) -> Value:
        qvalues = b.const(self.qvalues)
        qvalues.name = self.name
        shape = () if self.axis is None else (-1,)
        parameters = [array.reshape(shape) for array in (self.scale, self.zero_point) if array is not None]
        return b.emit(ops.Dequantize(axis=self.axis or 0), qvalues, *parameters)

    def transposed(self, perm: Sequence[int]) -> QuantizedWeights:
        """Transposed, after gaining leading axes if it is of lower rank."""
        leading = (None,) * (len(perm) - self.qvalues.ndim)
        return self._with(*(array[leading].transpose(perm) for array in self._arrays()))

    def sliced(self, slices: Mapping[int, slice]) -> QuantizedWeights:
        of_qvalues = tuple(slices.get(axis, slice(None)) for axis in range(self.qvalues.ndim))
        of_scale = tuple(part if axis == self.axis else slice(None) for axis, part in enumerate(of_qvalues))
        return self._with(self.qvalues[of_qvalues], *(array[of_scale] for array in self._arrays()[1:]))

    def reshaped(self, shape: Sequence[int]) -> QuantizedWeights | None:
        """None if the channels would be spread over several axes."""
        qvalues, *parameters = self._arrays()
        if self.axis is None:
            return self._with(qvalues.reshape(shape), *(array.reshape([1] * len(shape)) for array in parameters))
        outer, inner = math.prod(qvalues.shape[: self.axis]), math.prod(qvalues.shape[self.axis + 1 :])
        for axis in range(len(shape)):
            new_outer, new_inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
            if outer % new_outer == 0 and inner % new_inner == 0:
                vectors = (np.tile(array.repeat(inner // new_inner), outer // new_outer) for array in parameters)
                sizes = [-1 if other == axis else 1 for other in range(len(shape))]
                return self._with(qvalues.reshape(shape), *(vector.reshape(sizes) for vector in vectors))
        return None

    def scaled(self, factors: Array) -> QuantizedWeights | None:
        """Times factors that broadcast against `qvalues`, or None if they vary along another axis than the scale."""
        for axis in range(factors.ndim):
            first = factors.take([0], axis)
            factors = first if (factors == first).all() else factors
        with np.errstate(over="ignore", under="ignore"):
            scale = np.asarray(self.scale * np.abs(factors), self.scale.dtype)
        if scale.size != max(scale.shape, default=1) or not np.isfinite(scale).all():
            return None
        qvalues = self.qvalues
        zero_point = np.broadcast_to(qvalues.dtype.type(0) if self.zero_point is None else self.zero_point, scale.shape)
        if np.any(is_negative := factors < 0):
            is_symmetric = (
                qvalues.dtype.kind == "i" and not zero_point.any() and qvalues.min() > np.iinfo(qvalues.dtype).min
            )
            # Inverting the bits of both negates `q - zero_point` and cannot overflow, but moves the zero point.
            negate = np.negative if is_symmetric else np.invert
            qvalues, zero_point = (np.where(is_negative, negate(array), array) for array in (qvalues, zero_point))
        return self._with(qvalues, scale, zero_point)

    def real(self) -> Array:
        """The numbers that it stands for, in float64."""
        offset = 0 if self.zero_point is None else self.zero_point
        return np.asarray((self.qvalues.astype(np.float64) - offset) * self.scale)

    def _arrays(self) -> list[Array]:
        return [array for array in (self.qvalues, self.scale, self.zero_point) if array is not None]

    def _with(self, qvalues: Array, scale: Array, zero_point: Array | None = None) -> QuantizedWeights:
        return QuantizedWeights(qvalues, scale, zero_point, self.name)
