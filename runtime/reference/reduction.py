"""Reduction kernels."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, along, highest, lowest, widen
from irc.runtime.reference.elementwise import trunc_div
from irc.runtime.reference.summation import accurate_sum
from irc.runtime.registry import kernel


@kernel(ops.ReduceSum)
def reduce_sum(x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Array:
    return accurate_sum(x, axes, keepdims).astype(x.dtype, copy=False)


@kernel(ops.ReduceMean)
def reduce_mean(x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Array:
    total = accurate_sum(x, axes, keepdims)
    count = total.dtype.type(math.prod(x.shape[axis] for axis in axes))
    return (trunc_div(total, count) if x.dtype.kind in "iu" else total / count).astype(x.dtype, copy=False)


@kernel(ops.ReduceProd)
def reduce_prod(x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Array:
    return widen(x).prod(axes, keepdims=keepdims).astype(x.dtype, copy=False)


@kernel(ops.ReduceMax)
def reduce_max(x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Array:
    return x.max(axes, keepdims=keepdims, initial=lowest(x.dtype))


@kernel(ops.ReduceMin)
def reduce_min(x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Array:
    return x.min(axes, keepdims=keepdims, initial=highest(x.dtype))


def arg_extreme(find: Callable[..., Array], x: Array, axis: int, keepdims: bool, last: bool) -> Array:
    if last:
        return x.shape[axis] - 1 - arg_extreme(find, np.flip(x, axis), axis, keepdims, False)
    places = find(x, axis, keepdims=True)
    # NumPy stops at the first NaN, so what it picks tells whether there is any.
    if x.dtype.kind == "f" and np.isnan(np.take_along_axis(x, places, axis)).any():
        places = find(np.where(np.isnan(x), -np.inf if find is np.argmax else np.inf, x), axis, keepdims=True)
    return (places if keepdims else places.squeeze(axis)).astype(np.int64, copy=False)


@kernel(ops.ArgMax)
def argmax(x: Array, *, axis: int, keepdims: bool, last: bool) -> Array:
    return arg_extreme(np.argmax, x, axis, keepdims, last)


@kernel(ops.ArgMin)
def argmin(x: Array, *, axis: int, keepdims: bool, last: bool) -> Array:
    return arg_extreme(np.argmin, x, axis, keepdims, last)


def running_total(combine: np.ufunc, x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    terms = widen(np.flip(x, axis) if reverse else x)
    totals = combine.accumulate(terms, axis, terms.dtype).astype(x.dtype, copy=False)
    if exclusive:
        totals = np.roll(totals, 1, axis)
        totals[along(axis, slice(1))] = combine.identity
    return np.flip(totals, axis) if reverse else totals


@kernel(ops.CumSum)
def cumsum(x: Array, *, axis: int, exclusive: bool, reverse: bool) -> Array:
    return running_total(np.add, x, axis, exclusive, reverse)


@kernel(ops.CumProd)
def cumprod(x: Array, *, axis: int, exclusive: bool, reverse: bool) -> Array:
    return running_total(np.multiply, x, axis, exclusive, reverse)
