"""Norms, softmax, reductions and attention."""

from __future__ import annotations

import math

import numpy as np

from irc.runtime.native.layers import channel_vector, spread_to
from irc.runtime.native.library import NATIVE, call_kernel, twin_of
from irc.runtime.native.loops import contiguous, native_copyto, native_reshape, with_adjacent_channels
from irc.runtime.native.operands import image_fields, writable
from irc.runtime.numpy.rows import norm_rows, softmax_rows
from irc.runtime.reference.attention import attention
from irc.runtime.reference.common import Array, deliver
from irc.runtime.reference.reduction import reduce_max, reduce_mean, reduce_sum

REDUCTION_TWINS = {"sum": reduce_sum, "mean": reduce_mean, "max": reduce_max}


@twin_of(norm_rows)
def native_norm_rows(
    x: Array, scale: Array | None = None, bias: Array | None = None, *,
    centre: bool, epsilon: float, out: Array | None = None,
) -> Array:  # fmt: skip
    out, columns = writable(out, x.shape), x.shape[-1]
    vectors = [None if v is None else channel_vector(native_reshape(v, (v.size,)), columns) for v in (scale, bias)]
    if out.size:
        call_kernel("normalize", contiguous(x), out, x.size // columns, columns, *vectors, centre, float(epsilon))
    return out


@twin_of(softmax_rows)
def native_softmax_rows(x: Array, *, out: Array | None = None) -> Array:
    out = writable(out, x.shape)
    if out.size:
        call_kernel("softmax", contiguous(x), out, x.size // x.shape[-1], x.shape[-1])
    return out


def native_reduce(x: Array, *, kind: str, axes: tuple[int, ...], keepdims: bool, out: Array | None = None) -> Array:
    """The sum, mean or max over adjacent axes."""
    if not NATIVE.library:
        return deliver(REDUCTION_TWINS[kind](x, axes=axes, keepdims=keepdims), out)
    first, end = axes[0], axes[-1] + 1
    if axes != tuple(range(first, end)) or not 0 <= first < end <= x.ndim:
        raise ValueError(f"{list(axes)} are not adjacent axes of {list(x.shape)}")
    out = writable(out, (*x.shape[:first], *[1] * (len(axes) * keepdims), *x.shape[end:]))
    outer, count, inner = math.prod(x.shape[:first]), math.prod(x.shape[first:end]), math.prod(x.shape[end:])
    if out.size:
        divisor = float(count if kind == "mean" else 1)
        call_kernel("reduce", contiguous(x), out, outer, count, inner, kind == "max", divisor)
    return out


def native_attention(
    query: Array, key: Array, value: Array, mask: Array | None = None, *,
    scale: float, zero_nan_rows: bool = False, out: Array | None = None,
) -> Array:  # fmt: skip
    """For operands with up to four axes."""
    if not NATIVE.library or zero_nan_rows:
        return deliver(attention(query, key, value, mask, scale=scale, zero_nan_rows=zero_nan_rows), out)
    (queries, depth), (keys, value_depth) = query.shape[-2:], value.shape[-2:]
    if key.shape[-2:] != (keys, depth):
        raise ValueError(f"keys of {list(key.shape)} do not suit {list(query.shape)} and {list(value.shape)}")
    stack = np.broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    out, heads = writable(out, (*stack, queries, value_depth)), (1, 1, *stack)[-2:]
    if not keys or not out.size:
        native_copyto(out, np.zeros((), np.float32))
        return out
    images = [spread_to(with_adjacent_channels(x), (*heads, *x.shape[-2:])) for x in (query, key, value)]
    if mask is not None:
        mask = spread_to(with_adjacent_channels(spread_to(mask, (*mask.shape[:-1], keys))), (*heads, queries, keys))
    fields = [field for x in (*images, mask, out.reshape(*heads, queries, value_depth)) for field in image_fields(x)]
    call_kernel("attend", *fields, *heads, queries, keys, depth, value_depth, float(scale))
    return out
