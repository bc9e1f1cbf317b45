"""How MNN holds values: every float as float32, and every integer or bool as int32."""

from __future__ import annotations

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.weights import Weights
from irc.formats import mnn
from irc.formats.flatbuffer import Table
from irc.ir import Array, DType, Module, TensorType, Type, ops
from irc.ir.constant import compact
from irc.transforms.ranges import Interval, Ranges

FLOATS = dtypes("float32 float64")
INTEGERS = dtypes("int32 int64")
NUMBERS = FLOATS | INTEGERS
"""The dtypes that are computed in. Narrower ones are widened first, and rounded or wrapped by the cast back."""
_STORABLE = NUMBERS | dtypes("float16 bool int8 int16 uint8 uint16")
_MAX_RANK = 8
INT32 = Interval.of(DType.INT32)
EXACT_IN_FLOAT = Interval(1 - 2**24, 2**24 - 1)
"""The integers that no other one is rounded to in float32."""
MAX_ELEMENTS = 2**29
"""Those of a tensor of 2 GiB. MNN counts bytes and offsets in int32."""
_PALETTE, _HALVES = 1, 3  # the kinds of `IDSTQuan`


def held_as(dtype: DType) -> DType:
    return DType.FLOAT32 if dtype.is_float else DType.INT32


def data_type(dtype: DType) -> int:
    return mnn.DATA_TYPES["DT_FLOAT" if dtype.is_float else "DT_INT32"]


def value_ranges(module: Module) -> Ranges:
    """Nothing beyond int32 can be fed, and `NarrowIntegers` checks that no loop carries it."""
    return Ranges(module, MAX_ELEMENTS, held={DType.INT64: INT32})


def unstorable(type_: Type) -> str | None:
    if not isinstance(type_, TensorType):
        return "MNN has no sequences"
    if len(type_.shape) > _MAX_RANK:
        return f"MNN takes at most {_MAX_RANK} axes"
    return None if type_.dtype in _STORABLE or type_.dtype.is_carried else f"MNN has no {type_.dtype} tensors"


def overflows(array: Array) -> bool:
    """Whether int32 cannot stand in for an element. It can for the bounds that mean "no limit"."""
    if array.dtype != np.int64:
        return False
    stored = compact(array)
    return bool(((stored != stored.astype(np.int32)) & (stored < ops.END - 1) & (stored > 1 - ops.END)).any())


def blob(array: Array, compressed: bool = False, data_format: str = "NCHW") -> Table:
    """A constant. If `compressed`, float16 and 8-bit elements stay as small as they are."""
    if compressed:
        kind = {"float16": "DT_HALF", "int8": "DT_INT8", "uint8": "DT_UINT8"}[array.dtype.name]
        data = {"int8s" if kind == "DT_INT8" else "uint8s": array}
    elif array.dtype.kind == "f":
        kind, data = "DT_FLOAT", {"float32s": array.astype(np.float32, copy=False)}
    else:
        narrow = array.clip(*INT32.ends) if array.dtype == np.int64 else array
        kind, data = "DT_INT32", {"int32s": narrow.astype(np.int32, copy=False)}
    return mnn.Blob(dims=array.shape, dataFormat=mnn.FORMATS[data_format], dataType=mnn.DATA_TYPES[kind], **data)


def fits_in_convolution(weights: Weights) -> bool:
    """Whether a convolution can hold the weights itself: any scale must run along their first axis."""
    return weights.channel_axis == 0


def convolution_weights(weights: Weights) -> dict[str, Array | Table]:
    """The fields of `Convolution2D` that hold the weights."""
    stored = weights.stored
    if not weights.is_compressed:
        return {"weight": stored.astype(np.float32, copy=False)}
    if weights.scale is None or weights.zero_point is None:
        return {"quanParameter": mnn.IDSTQuan(buffer=stored, type=_HALVES)}
    # The buffer holds a shape, a palette of all 256 quantised values, and each element's place in that palette.
    lowest = np.iinfo(stored.dtype).min
    shape = np.array([len(stored), stored[0].size], "<i4").tobytes()
    header = bytes([2]) + shape + bytes([0]) + np.arange(-128, 128, dtype=np.int8).tobytes()
    places = (stored.ravel() - stored.dtype.type(lowest)).view(np.uint8)
    floors = (lowest - weights.zero_point.astype(np.float32)) * weights.scale
    pairs = np.broadcast_to(np.stack([floors.ravel(), weights.scale.ravel()], 1), (len(stored), 2))
    quantization = mnn.IDSTQuan(
        buffer=np.concatenate([np.frombuffer(header, np.uint8), places]),
        alpha=pairs,
        type=_PALETTE,
        quantScale=1.0,
        aMaxOrBits=8,
        aMin=-128,
        readType=len(stored),
        shapeInt32=True,
    )
    return {"quanParameter": quantization}
