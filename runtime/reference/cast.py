"""Conversion between element types, those that NumPy lacks included."""

from __future__ import annotations

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array
from irc.runtime.registry import kernel

# Each type's mantissa bits, lowest normal exponent, highest value, and what lies past that.
SMALL_FLOATS = {
    "float4e2m1": (1, 0, 6.0, 6.0),
    "float8e4m3fn": (3, -6, 448.0, np.nan),
    "float8e4m3fnuz": (3, -7, 240.0, np.nan),
    "float8e5m2": (2, -14, 57344.0, np.inf),
    "float8e5m2fnuz": (2, -15, 57344.0, np.nan),
    "float8e8m0": (0, -127, 2.0**127, np.nan),
}
# Each type's lowest value, and how many values it has.
SMALL_INTEGERS = {"int2": (-2, 4), "uint2": (0, 4), "int4": (-8, 16), "uint4": (0, 16)}


def round_to_bfloat16(x: Array) -> Array:
    wide = np.array(x, np.float32, ndmin=1)
    bits = wide.view(np.uint32)
    nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)
    return np.where(np.isnan(wide), wide, nearest_even.view(np.float32)).reshape(x.shape)


def round_to_small_float(x: Array, dtype: str) -> Array:
    mantissa_bits, lowest_exponent, top, overflow = SMALL_FLOATS[dtype]
    wide = x.astype(np.float64)
    spacing = np.ldexp(1.0, np.maximum(np.frexp(wide)[1] - 1, lowest_exponent) - mantissa_bits)
    rounded = np.rint(wide / spacing) * spacing
    rounded = np.where(np.abs(rounded) > top, np.copysign(overflow, wide), rounded)
    if dtype.endswith("uz"):  # no negative zero
        rounded = rounded + 0.0
    elif dtype == "float8e8m0":  # positive powers of two alone
        rounded = np.where(rounded > 0, rounded, np.nan)
    elif dtype == "float4e2m1":  # no NaN
        rounded = np.nan_to_num(rounded)
    return np.asarray(rounded, np.float32)


@kernel(ops.Cast)
def cast(x: Array, *, dtype: str) -> Array:
    if x.dtype.kind == "c" and not dtype.startswith("complex") and dtype != "bool":
        x = x.real
    if dtype == "bfloat16":
        return round_to_bfloat16(x)
    if dtype in SMALL_FLOATS:
        return round_to_small_float(x, dtype)
    if dtype in SMALL_INTEGERS:
        low, count = SMALL_INTEGERS[dtype]
        if x.dtype.kind == "f":  # undefined out of range, where ONNX's tests expect 0
            x = np.where((x > low - 1) & (x < low + count), x, 0)
        return ((x.astype(np.int64) - low) % count + low).astype(np.int8 if low else np.uint8)
    return x.astype(dtype, copy=False)


@kernel(ops.BitCast)
def bitcast(x: Array, *, dtype: str) -> Array:
    return x.view(dtype)


@kernel(ops.Unpack)
def unpack(x: Array, *, dtype: str, padding: int) -> Array:
    if dtype == "bfloat16":
        return np.asarray(np.left_shift(x, 16, dtype=np.uint32)).view(np.float32)
    bits, carrier = int(dtype[-1]), np.uint8 if dtype.startswith("u") else np.int8
    per_byte = 8 // bits
    elements = np.empty((*x.shape[:-1], x.shape[-1] * per_byte), carrier)
    for place in range(per_byte):
        # An element moves to the top of its byte. The shift back down extends its sign.
        elements[..., place::per_byte] = (x << (8 - bits * (place + 1))).view(carrier) >> (8 - bits)
    return elements[..., : elements.shape[-1] - padding]
