"""The user's inputs, fitted to a module's dtypes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from irc.ir import Array, Module, OptionError, SequenceType
from irc.ir.errors import suggest
from irc.report import Port


def fit_inputs(module: Module, given: Mapping[str, Any]) -> dict[str, Any]:
    """Arrays in the module's dtypes. Floats may round but not overflow, and an integer must keep its value."""
    fitted, inputs = {}, module.inputs
    for name, data in given.items():
        if name not in inputs:
            raise OptionError(f"the model has no input {name!r}{suggest(name, inputs) or f'; it takes {[*inputs]}'}")
        is_sequence = isinstance(inputs[name].type, SequenceType)
        dtype = inputs[name].dtype.numpy
        fitted[name] = [convert(name, item, dtype) for item in data] if is_sequence else convert(name, data, dtype)
    return fitted


def reordered(data: Any, axes: tuple[int, ...] | None) -> Any:
    """An array transposed for `--layout`. One of another rank stays, for whoever checks it to report."""
    return np.ascontiguousarray(np.transpose(data, axes)) if axes and np.ndim(data) == len(axes) else data


def in_source_order(given: Mapping[str, Any], ports: Sequence[Port]) -> dict[str, Any]:
    """Arrays are in the result's axis order, unless their shape fits only the source's."""

    def fits(data: Any, port: Port) -> bool:
        pairs = zip(np.shape(data), port.shape or (), strict=False)
        return all(size == wanted or not isinstance(wanted, int) for size, wanted in pairs)

    arrays = dict(given)
    for port in ports:
        data = arrays.get(port.source_name) if port.source_axes else None
        if data is not None and (fits(data, port) or not fits(reordered(data, port.source_axes), port)):
            arrays[port.source_name] = reordered(data, port.result_axes)
    return arrays


def convert(name: str, data: Any, dtype: np.dtype[Any]) -> Array:
    array = np.asarray(data)
    if array.dtype.kind in ("biufc" if dtype.kind == "c" else "biuf"):
        with np.errstate(all="ignore"):
            converted = array.astype(dtype, order="C")
            if array.dtype.kind in "fc" and dtype.kind in "fc":
                fits = np.array_equal(np.isinf(converted), np.isinf(array))
            else:  # both ways, since a comparison of an integer with a float rounds too
                fits = np.array_equal(converted, array) and np.array_equal(converted.real.astype(array.dtype), array)
        if fits:
            return converted
    raise OptionError(f"input {name!r} is {dtype}, which cannot hold the {array.dtype} values that were given")
