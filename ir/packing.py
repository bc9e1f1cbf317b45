"""Constants that stay packed as their files hold them, behind an `unpack`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from irc.ir import ops
from irc.ir.builder import Builder
from irc.ir.graph import Value
from irc.ir.ops.bits import PACKED_BITS
from irc.ir.types import Array, DType

# Passes can compute with a plain constant, which is worth more than the room of a small one. float16 weights are
# folded to float32 up to the same size.
_MAX_EXPANDED_BFLOAT16 = 2**15
_MAX_EXPANDED_QVALUES = 2**10


def stays_packed(dtype: DType, shape: Sequence[int]) -> bool:
    """Whether a frontend should leave a constant packed."""
    limit = _MAX_EXPANDED_BFLOAT16 if dtype == DType.BFLOAT16 else _MAX_EXPANDED_QVALUES
    return dtype in PACKED_BITS and len(shape) > 1 and math.prod(shape) > limit


def packed_rows(b: Builder, rows: Array, dtype: DType, length: int) -> Value:
    """Integers of up to 8 bits, `length` along the last axis, from bytes in which each row starts anew."""
    if dtype not in PACKED_BITS:
        return b.const(rows[..., :length].view(dtype.numpy))
    return b.emit(ops.Unpack(dtype, rows.shape[-1] * 8 // PACKED_BITS[dtype] - length), rows)


def packed_constant(b: Builder, data: Array, dtype: DType, shape: Sequence[int]) -> Value:
    """The tensor whose elements follow each other in these bytes, with no gaps between its rows."""
    if dtype == DType.BFLOAT16:
        return b.emit(ops.Unpack(dtype), data.view(np.uint16).reshape(shape))
    if shape[-1] * PACKED_BITS[dtype] % 8:
        return b.reshape(packed_rows(b, data, dtype, math.prod(shape)), shape)
    return packed_rows(b, data.reshape(*shape[:-1], -1), dtype, shape[-1])
