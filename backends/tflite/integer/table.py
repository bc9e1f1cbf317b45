"""The table of integer kernels, and what their emitters share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from irc.backends.tflite.encoding import Encoding
from irc.backends.tflite.model import Subgraph
from irc.backends.tflite.operators import Operand
from irc.formats import tflite
from irc.ir import Array, DType, Node, Op, Value
from irc.transforms.quantized import Group

SIGNED, EITHER_SIGN = (DType.INT8,), (DType.INT8, DType.UINT8)
QVALUE_SPAN = 255
MAX_SUM = 2**31 - 1

_CLAMPS = {"RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
_FUSING = {"ADD", "AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "MUL", "SUB", "TRANSPOSE_CONV"}
# Half a step of a scale twice as coarse is one step of the result's.
_MAX_REFINEMENT = 2

Emitter: TypeAlias = Callable[["Call"], Value]


@attrs.frozen
class Kernel:
    """One way to run an op on quantised values."""

    emit: Emitter
    takes: Callable[[Node[Any]], bool]
    """Whether the attributes and shapes of the float node suit it."""
    dtypes: Callable[[Group], Sequence[DType]]
    """The quantised dtypes in which it computes the group right. There are none if it cannot take the scales."""


KERNELS: dict[type[Op], list[Kernel]] = {}
"""The first that suits a group runs it."""


def kernel(
    *op_types: type[Op],
    takes: Callable[[Node[Any]], bool] = lambda node: True,
    fits: Callable[[Group], object] = lambda group: True,
    dtypes: Sequence[DType] | Callable[[Group], Sequence[DType]] = EITHER_SIGN,
) -> Callable[[Emitter], Emitter]:
    """Register an emitter. `takes` judges the float node, and `fits` the scales and zero points."""

    def usable_dtypes(group: Group) -> Sequence[DType]:
        return (dtypes(group) if callable(dtypes) else dtypes) if fits(group) else ()

    def register(emit: Emitter) -> Emitter:
        for op_type in op_types:
            KERNELS.setdefault(op_type, []).append(Kernel(emit, takes, usable_dtypes))
        return emit

    return register


def ratio(group: Group, position: int = 0) -> float:
    """How many steps of the result one step of an input is."""
    return float(group.inputs[position].scale) / float(group.result.scale)


def survives_shift(multiplier: Array | float, largest_sum: Array | int) -> bool:
    """The kernels shift a sum left by the exponent of a multiplier above 1, in 32 bits."""
    return bool(np.all((multiplier < 1) | (2 * multiplier * largest_sum < MAX_SUM)))


def can_requantize(scale: float, group: Group) -> bool:
    """Whether a result that was first rounded to `scale` ends within one step of the right quantised value."""
    return scale <= _MAX_REFINEMENT * float(group.result.scale)


@attrs.frozen
class Call:
    """A group as it is being written, in one quantised dtype."""

    g: Subgraph
    group: Group
    dtype: DType

    @property
    def node(self) -> Node[Any]:
        return self.group.node

    @property
    def result(self) -> Encoding:
        return Encoding.of(self.group.result).with_dtype(self.dtype)

    def encoding(self, position: int = 0) -> Encoding:
        return Encoding.of(self.group.inputs[position]).with_dtype(self.dtype)

    def input(self, position: int = 0) -> Value:
        return self.g.qvalues(self.group.inputs[position].qvalues, self.encoding(position))

    def op(self, operator: str, *inputs: Operand, gives: Encoding | None = None, **options: Any) -> Value:
        """The group's operator, and what it needs to give the result. `gives` is an encoding that it insists on."""
        encoding = gives.with_dtype(self.dtype) if gives else self.result
        fused = self._clamp_name() if operator in _FUSING and encoding == self.result else None
        if fused:
            options["fused_activation_function"] = tflite.ACTIVATIONS[fused]
        result = self.g.op(operator, *inputs, encoding=encoding, **options)
        return result if fused else self.finish(result)

    def finish(self, qvalues: Value) -> Value:
        """Quantised values of any encoding in that of the result, and clamped."""
        if self.g.encoding(qvalues) != self.result:
            qvalues = self.g.op("QUANTIZE", qvalues, encoding=self.result)
        qvalues, name = self.g.qvalues(qvalues, self.result), self._clamp_name()
        if name in ("RELU", "RELU6"):  # TFLite Micro has no operator for the third
            return self.g.op(name, qvalues, encoding=self.result)
        tensor = self.group.result
        for operator, bound, limit in zip(("MAXIMUM", "MINIMUM"), self.group.clamp, tensor.limits, strict=True):
            if bound != limit:
                qvalues = self.g.op(operator, qvalues, self.g.qvalues(np.array(bound, tensor.dtype.numpy), self.result))
        return qvalues

    def _clamp_name(self) -> str | None:
        """The activation that clamps as the group does. XNNPACK takes none that leaves only one quantised value."""
        if not self.group.is_clamped:
            return "NONE"
        clamp, qvalue_of = self.group.clamp, self.group.result.qvalue_of
        names = (name for name, bounds in _CLAMPS.items() if tuple(map(qvalue_of, bounds)) == clamp)
        return next(names, None) if clamp[0] < clamp[1] else None
