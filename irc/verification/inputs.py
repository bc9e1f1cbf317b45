"""Inputs for a module: the user's, fitted to its dtypes, and seeded ones for the rest."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from irc.ir import Array, Module, OptionError, SequenceType, Trait, Value, dims, ops
from irc.ir.errors import suggest

# The sizes to try for dynamic first axes and for other ones. Many graphs hide a batch of 1, or a least size.
_SIZES = ((2, 32), (1, 32), (1, 256), (1, 16384))
_MAX_ELEMENTS = 2**26


def fit_inputs(module: Module, given: Mapping[str, Any]) -> dict[str, Any]:
    """Arrays in the module's dtypes. Floats may round, but an integer must keep its value."""
    fitted, inputs = {}, module.inputs
    for name, data in given.items():
        if name not in inputs:
            raise OptionError(f"the model has no input {name!r}{suggest(name, inputs) or f'; it takes {[*inputs]}'}")
        is_sequence = isinstance(inputs[name].type, SequenceType)
        dtype = inputs[name].dtype.numpy
        fitted[name] = [convert(name, item, dtype) for item in data] if is_sequence else convert(name, data, dtype)
    return fitted


def convert(name: str, data: Any, dtype: np.dtype[Any]) -> Array:
    array = np.asarray(data)
    if array.dtype.kind in ("biufc" if dtype.kind == "c" else "biuf"):
        with np.errstate(all="ignore"):
            converted = array.astype(dtype, order="C")
        if dtype.kind in "fc" or np.array_equal(converted, array):
            return converted
    raise OptionError(f"input {name!r} is {dtype}, which cannot hold the {array.dtype} values that were given")


def candidate_inputs(module: Module, given: Mapping[str, Any], seed: int) -> Iterator[dict[str, Any]]:
    """Complete sets of inputs, best first: signed floats, then positive ones, at each size that could work."""
    known = {**module.defaults, **fit_inputs(module, given)}
    missing = {name: value for name, value in module.inputs.items() if name not in known}
    if not missing:
        yield known
        return
    bound = {
        symbol: actual
        for name, value in module.inputs.items()
        if name in given and not isinstance(value.type, SequenceType)
        for size, actual in zip(value.shape, known[name].shape, strict=False)
        if (symbol := dims.symbol_name(size))
    }
    tried = []
    for first, other in _SIZES:
        sizes = dict(bound)
        shapes = {name: _shape(value, sizes, first, other) for name, value in missing.items()}
        if shapes in tried or (tried and max(map(math.prod, shapes.values())) > _MAX_ELEMENTS):
            continue
        tried.append(shapes)
        for positive in (False, True):
            random = np.random.default_rng(seed)
            yield known | {name: _draw(random, name, missing[name], shapes[name], positive) for name in missing}


def _shape(value: Value, sizes: dict[str, int], first: int, other: int) -> tuple[int, ...]:
    shape = []
    for axis, size in enumerate(value.type.shape or ()):
        for symbol in dims.symbols(size):
            sizes.setdefault(symbol, other if axis else first)
        actual = other if size is None else dims.substitute(size, sizes)
        shape.append(actual if isinstance(actual, int) else other)
    return tuple(shape)


def _draw(random: np.random.Generator, name: str, value: Value, shape: tuple[int, ...], positive: bool) -> Any:
    dtype = value.dtype.numpy
    data: Any
    if dtype.kind in "fc":
        data = random.uniform(0.1, 1, shape) if positive or not shape else random.standard_normal(shape)
    elif "mask" in name.lower():
        data = np.ones(shape)
    elif dtype.kind == "b":
        data = random.integers(0, 2 if shape else 1, shape)
    elif dtype.itemsize == 1:
        data = random.integers(*map(int, value.dtype.limits), shape, endpoint=True)
    elif rows := _table_rows(value):
        data = random.integers(0, rows, shape)
    else:  # most likely a count or a length
        data = random.integers(1, 4, shape)
    array = np.asarray(data, dtype)
    return [array, array.copy()] if isinstance(value.type, SequenceType) else array


def _table_rows(value: Value) -> int | None:
    """The size of the smallest table in which the value is looked up."""
    sizes, pending = [], [value]
    while pending:
        for node, position in pending.pop().uses:
            if isinstance(node.op, ops.Gather) and position == 1:
                sizes.append(node.operands[0].shape[node.op.axis])
            elif position == 0 and (Trait.RESHAPE in node.op.traits or isinstance(node.op, ops.Cast | ops.Transpose)):
                pending.append(node.result)
    return min((size for size in sizes if isinstance(size, int)), default=None)
