"""The user's inputs, fitted to a module's dtypes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from irc.ir import Array, Module, OptionError, SequenceType
from irc.ir.errors import suggest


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
