"""The elements of constants: plain, packed or sparse."""

from __future__ import annotations

import math

import numpy as np

from irc.frontends.lowering import Unsupported
from irc.frontends.tflite.model import Quantization, Sparsity, Tensor
from irc.ir import Array, Builder, DType, ModelError, Value
from irc.ir.ops.bits import PACKED_BITS
from irc.ir.packing import packed_constant, stays_packed
from irc.runtime.reference.cast import unpack

MAX_DENSE_BYTES = 2**31
"""Of a sparse tensor or a variable, whose size the file's own does not bound."""


def dtype_of(tensor: Tensor) -> DType:
    if tensor.dtype is None or tensor.problem:
        raise Unsupported(tensor.problem or f"a {tensor.type_name} in place of a tensor")
    return tensor.dtype


def has_elements(tensor: Tensor) -> bool:
    """Whether the file gives the tensor's elements. An empty tensor needs no bytes for that."""
    return bool(tensor.data.size or tensor.sparsity or 0 in tensor.shape)


def stored_array(tensor: Tensor) -> Array:
    """A view of the file where the elements are plain."""
    _check_shape(tensor, is_bounded=0 not in tensor.shape and bool(tensor.data.size) and not tensor.sparsity)
    if tensor.sparsity:
        return _densify(tensor, tensor.sparsity)
    return _flat(tensor, math.prod(tensor.shape)).reshape(tensor.shape)


def stored_value(b: Builder, tensor: Tensor) -> Value:
    """The tensor as a constant, which stays packed if it is large."""
    dtype = dtype_of(tensor)
    if tensor.sparsity or min(tensor.shape, default=0) < 0 or not stays_packed(dtype, tensor.shape):
        return b.const(stored_array(tensor), dtype)
    return packed_constant(b, _bytes(tensor, math.prod(tensor.shape)), dtype, tensor.shape)


def reset_array(tensor: Tensor) -> Array:
    """What a variable tensor holds before the first run: zero, or the quantised value for it."""
    _check_shape(tensor, is_bounded=False)
    quantization = tensor.quantization
    qvalues = quantization.zero_point[:1] if isinstance(quantization, Quantization) else np.zeros(0)
    return np.broadcast_to(qvalues.sum().astype(dtype_of(tensor).numpy), tensor.shape)


def _check_shape(tensor: Tensor, is_bounded: bool) -> None:
    if min(tensor.shape, default=0) < 0:
        raise ModelError(f"tensor {tensor.name!r} has a negative size: {list(tensor.shape)}")
    nbytes = math.prod(filter(None, tensor.shape)) * dtype_of(tensor).numpy.itemsize
    if not is_bounded and nbytes > MAX_DENSE_BYTES:
        raise ModelError(f"tensor {tensor.name!r} of shape {list(tensor.shape)} would take over 2 GiB")


def _bytes(tensor: Tensor, count: int) -> Array:
    dtype = dtype_of(tensor)
    needed = -(-count * PACKED_BITS.get(dtype, 8 * dtype.numpy.itemsize) // 8)
    if tensor.data.size < needed:
        raise ModelError(f"tensor {tensor.name!r} needs {needed} bytes, and its buffer has {tensor.data.size}")
    return tensor.data[:needed]


def _flat(tensor: Tensor, count: int) -> Array:
    dtype, data = dtype_of(tensor), _bytes(tensor, count)
    if dtype in PACKED_BITS:
        return unpack(data.view(np.uint16) if dtype == DType.BFLOAT16 else data, dtype=dtype, padding=0)[:count]
    return data != 0 if dtype == DType.BOOL else np.require(data.view(dtype.numpy), requirements="A")


def _densify(tensor: Tensor, sparsity: Sparsity) -> Array:
    """The levels walk the axes in `order`: first the tensor's own, counted in blocks, then those inside a block."""

    def require(condition: object) -> None:
        if not condition:
            raise ModelError(f"the sparse tensor {tensor.name!r} has indices that do not fit its shape")

    rank, order, levels = len(tensor.shape), sparsity.order, sparsity.levels
    require(sorted(order) == list(range(rank + len(sparsity.blocked_axes))) and len(levels) == len(order))
    sizes = list(tensor.shape)
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(sparsity.blocked_axes, rank):
        block = levels[order.index(inner)].size
        require(0 <= axis < rank and block > 0 and sizes[axis] % block == 0)
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block

    # Each place leads to a stored element or to an entry of the next level's segments.
    most = tensor.data.size * 4 + sum(len(level.segments) for level in levels if level.segments is not None)
    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.segments is None or level.indices is None:
            require(level.size == sizes[axis] and max(len(places), 1) * level.size <= most)
            places = np.add.outer(places, np.arange(level.size) * strides[axis]).reshape(-1)
            continue
        segments, indices = level.segments.astype(np.int64), level.indices.astype(np.int64)
        require(len(segments) == len(places) + 1 and segments[0] == 0 and segments[-1] == len(indices))
        require((np.diff(segments) >= 0).all() and ((indices >= 0) & (indices < sizes[axis])).all())
        places = np.repeat(places, np.diff(segments)) + indices * strides[axis]
    dense = np.zeros(tensor.shape, dtype_of(tensor).numpy)
    dense.reshape(-1)[places] = _flat(tensor, len(places))
    return dense
