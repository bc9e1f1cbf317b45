"""Dynamic quantisation, and exact products of 8-bit codes."""

from __future__ import annotations

import math

import numpy as np

from irc.runtime.native.library import call_kernel, twin_of
from irc.runtime.native.loops import contiguous
from irc.runtime.native.operands import new_array, readable, writable
from irc.runtime.native.panels import Panels
from irc.runtime.numpy.images import check_channels
from irc.runtime.reference.common import Array, deliver
from irc.runtime.reference.quantization import dynamic_quantize, matmul_centred


@twin_of(dynamic_quantize)
def native_dynamic_quantize(x: Array) -> tuple[Array, Array, Array]:
    results = new_array(x.shape, np.uint8), new_array(()), new_array((), np.uint8)
    call_kernel("quantize_dynamically", contiguous(x), x.size, *results)
    return results


def native_matmul_centred(
    a: Array, right: Panels | Array, a_zero: Array | None = None, *, span: int, out: Array | None = None
) -> Array:
    """`a` has one zero point. Within a chain it must be contiguous, since only NumPy can copy bytes."""
    if not isinstance(right, Panels):
        return deliver(matmul_centred(a, right, a_zero, span=span), out)
    (inner, outer), rows = right.shape, math.prod(a.shape[:-1])
    check_channels(a, inner)
    dtype = np.int8 if a.dtype == np.int8 else np.uint8
    zero_point = None if a_zero is None else readable(a_zero, dtype).reshape(())
    out = writable(out, (*a.shape[:-1], outer), np.int32)
    if out.size:
        codes = np.ascontiguousarray(readable(a, dtype))
        call_kernel("multiply_codes", codes, zero_point, dtype is np.int8, rows, inner, right.data, outer, out)
    return out
