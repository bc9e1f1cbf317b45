"""Inputs for a module: the user's, fitted to its dtypes, and seeded ones for the rest."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from irc.inspection.sizes import implied_sizes, is_too_small
from irc.inspection.training import SWITCHES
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


def candidate_sizes(module: Module, given: Mapping[str, Any], fixed: Mapping[str, int]) -> list[dict[str, int]]:
    """Values for the dynamic sizes of the inputs, best first. They agree with the `given` arrays and with `fixed`."""
    known = implied_sizes(module) | dict(fixed)
    for name, value in module.inputs.items():
        if name in given and not isinstance(value.type, SequenceType):
            pairs = zip(map(dims.symbol_name, value.shape), given[name].shape, strict=False)
            known |= {symbol: actual for symbol, actual in pairs if symbol}
    candidates: list[dict[str, int]] = []
    for first, other in _SIZES:
        sizes = dict(known)
        for value in module.body.arguments:
            for axis, size in enumerate(value.type.shape or ()):
                sizes = dict.fromkeys(dims.symbols(size), other if axis else first) | sizes
        elements = sum(math.prod(_shape(value, sizes)) for value in module.body.arguments)
        if not candidates or (sizes not in candidates and elements <= _MAX_ELEMENTS):
            candidates.append(sizes)
    return [sizes for sizes in candidates if not is_too_small(module, sizes)] or candidates


def complete(
    module: Module, given: Mapping[str, Any], sizes: Mapping[str, int], seed: int, positive: bool = False
) -> dict[str, Any]:
    """All inputs: the given ones, then defaults, then seeded ones."""
    known, random = {**module.defaults, **given}, np.random.default_rng(seed)
    return {
        name: known[name] if name in known else _draw(random, name, value, _shape(value, sizes), positive)
        for name, value in module.inputs.items()
    }


def _shape(value: Value, sizes: Mapping[str, int]) -> tuple[int, ...]:
    actual = (None if size is None else dims.substitute(size, sizes) for size in value.type.shape or ())
    return tuple(size if isinstance(size, int) else 3 for size in actual)


def _draw(random: np.random.Generator, name: str, value: Value, shape: tuple[int, ...], positive: bool) -> Any:
    dtype = value.dtype.numpy
    data: Any
    switches = [setting for pattern, setting in SWITCHES.items() if re.search(pattern, name, re.IGNORECASE)]
    if switches and not shape:
        data = switches[0] == "1"
    elif dtype.kind == "i" and not shape and re.search("^sr$|rate|sample", name, re.IGNORECASE):
        data = min(16000, value.dtype.limits[1])
    elif dtype.kind in "fc":
        data = random.uniform(0.1, 1, shape) if positive or not shape else random.standard_normal(shape)
    elif "mask" in name.lower():
        data = np.ones(shape)
    elif dtype.kind == "b":
        data = random.integers(0, 2 if shape else 1, shape)
    elif dtype.itemsize == 1:
        low, high = map(int, value.dtype.limits)
        data = random.integers(low, high, shape, endpoint=True)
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
