"""What follows a float32 convolution or dense layer, done while its result is still in cache."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, filled
from irc.runtime.numpy.tape import Tape
from irc.runtime.reference.common import Array

LONG_ROW = 2**13  # NumPy broadcasts shorter rows by copying them through a buffer of this size
CLAMPS: dict[str, list[tuple[np.ufunc, float]]] = {
    "none": [],
    "relu": [(np.maximum, 0)],
    "relu6": [(np.maximum, 0), (np.minimum, 6)],
}


def along_rows(tape: Tape, ufunc: np.ufunc, x: Array, row: Array, out: Array) -> None:
    """`out = ufunc(x, row)` for contiguous arrays, with the row repeated as often as it takes."""
    x, out, whole = x.reshape(-1), out.reshape(-1), x.size - x.size % row.size
    if whole:
        tape.add(ufunc, x[:whole].reshape(-1, row.size), row, out=out[:whole].reshape(-1, row.size))
    if whole < x.size:
        tape.add(ufunc, x[whole:], row[: x.size - whole], out=out[whole:])


def with_vector(tape: Tape, ufunc: np.ufunc, x: Array, vector: Array, out: Array) -> None:
    """`out = ufunc(x, vector)` for a contiguous `x`."""
    if x.size < 3 * LONG_ROW or vector.size > LONG_ROW // 4 or not out.flags.c_contiguous:
        tape.add(ufunc, x, vector, out)
    else:
        repeated = tape.copy(vector, tape.scratch("vector", (-(-LONG_ROW // x.shape[-1]), x.shape[-1])))
        along_rows(tape, ufunc, x, repeated.reshape(-1), out)


def with_bound(tape: Tape, ufunc: np.ufunc, x: Array, bound: float, out: Array) -> None:
    """`out = ufunc(x, bound)` for a contiguous `x`."""
    if out.flags.c_contiguous:
        along_rows(tape, ufunc, x, filled(bound)[: LONG_ROW if x.size > BLOCK else BLOCK], out)
        return
    line = x[(0,) * (x.ndim - 2)]
    bounds = filled(bound)[: line.size].reshape(line.shape) if line.size <= BLOCK else np.float32(bound)
    tape.add(ufunc, x, bounds, out=out)


def staging(tape: Tape, out: Array) -> Array:
    """Where to compute a block: in place if `out` is contiguous, as the BLAS and long loops want."""
    return out if out.flags.c_contiguous else tape.scratch("block", out.shape)


class Epilogue(NamedTuple):
    """`activation(block + bias + residual)`, where the residual has the shape of the result."""

    bias: Array | None
    residual: Array | None
    activation: str

    def viewed(self, view: Callable[[Array], Array]) -> Epilogue:
        """For the result seen through `view`, which must keep its channels."""
        return self if self.residual is None else Epilogue(self.bias, view(self.residual), self.activation)

    def at(self, index: Any) -> Epilogue:
        return self.viewed(lambda residual: residual[index])

    def channels(self, span: slice) -> Epilogue:
        return Epilogue(None if self.bias is None else self.bias[span], *self.at((..., span))[1:])


def finish(tape: Tape, block: Array, epilogue: Epilogue, out: Array) -> None:
    """Every pass but the last, which writes to `out`, overwrites the contiguous `block`."""
    bias, residual, clamps = epilogue.bias, epilogue.residual, CLAMPS[epilogue.activation]
    if bias is not None:
        with_vector(tape, np.add, block, bias, block if clamps or residual is not None else out)
    if residual is not None:
        tape.add(np.add, block, residual, block if clamps else out)
    for count, (ufunc, bound) in enumerate(clamps, 1):
        with_bound(tape, ufunc, block, bound, out if count == len(clamps) else block)
    if bias is None and residual is None and not clamps and block is not out:
        tape.copy(block, out)
