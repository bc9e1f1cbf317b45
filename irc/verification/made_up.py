"""Seeded inputs, for those that the user does not give."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from irc.inspection.sizes import implied_sizes, is_too_small
from irc.inspection.training import SWITCHES
from irc.ir import Array, Module, OptionError, SequenceType, Value, dims
from irc.verification.roles import is_plain_number, marker, table_rows

# The sizes to try for dynamic first axes and for other ones. Many graphs hide a batch of 1, or a least size.
_SIZES = ((2, 32), (1, 32), (1, 256), (1, 16384))
# Larger sizes are not tried if the inputs would pass this, which is 256 MB of float32.
_MAX_ELEMENTS = 2**26
_MAX_MADE_UP = 2**30  # numbers are drawn in 8 bytes each
# What integers stay below, in the order tried. Where no table shows, one may still have only two rows, or one.
_CEILINGS = (None, 2, 1)
# By item size: past what float32 holds exactly, and past int32. Sums of a hundred still fit the type.
_LARGE = {4: 2**24, 8: 2**33}
# Speech models branch on their rate, and nearly all take this one.
_SAMPLE_RATE = 16000


@attrs.frozen
class InputChoice:
    """One way to complete the `given` inputs."""

    module: Module
    given: Mapping[str, Any]
    sizes: Mapping[str, int]
    seed: int
    ceiling: int | None = None
    positive: bool = False

    @property
    def made_up(self) -> list[str]:
        return [name for name in self.module.input_names if name not in self.given and name not in self.module.defaults]

    def feeds(self) -> dict[str, Any]:
        """All inputs: the given ones, then defaults, then seeded ones."""
        known, random = {**self.module.defaults, **self.given}, np.random.default_rng(self.seed)
        return {
            name: known[name] if name in known else self._draw(random, name, value)
            for name, value in self.module.inputs.items()
        }

    def padded(self) -> dict[str, Any] | None:
        """The feeds with their sequences cut short and filled up, as in a batch of texts. None if none is one."""
        feeds, inputs = self.feeds(), self.module.inputs
        changes = {name: _padded(name, inputs[name], feeds[name]) for name in self._made_up_tensors()}
        changes = {name: array for name, array in changes.items() if array is not None}
        return feeds | changes if changes else None

    def large(self, dtypes: Mapping[str, str]) -> dict[str, Any] | None:
        """The feeds with large integers where those are safe, if anywhere. `dtypes` are those that the result takes."""
        feeds, random, changes = self.feeds(), np.random.default_rng(self.seed), {}
        for name in self._made_up_tensors():
            array = feeds[name]
            is_wide = array.dtype.kind in "iu" and array.itemsize in _LARGE
            if is_wide and not _is_mask(name) and is_plain_number(self.module, self.module.inputs[name]):
                least = _LARGE[np.dtype(dtypes.get(name, array.dtype)).itemsize]
                changes[name] = np.asarray(least + random.integers(1, 2**20, array.shape), array.dtype)
        return feeds | changes if changes else None

    def _made_up_tensors(self) -> list[str]:
        inputs = self.module.inputs
        return [name for name in self.made_up if not isinstance(inputs[name].type, SequenceType)]

    def _draw(self, random: np.random.Generator, name: str, value: Value) -> Any:
        dtype, shape = value.dtype.numpy, _shape(value, self.sizes)
        if math.prod(shape) > _MAX_MADE_UP:
            raise OptionError(f"input {name!r} of shape {list(shape)} is too large to make up; give it with --input")
        data: Any
        switches = [setting for pattern, setting in SWITCHES.items() if re.search(pattern, name, re.IGNORECASE)]
        if switches and not shape:
            data = switches[0] == "1"
        elif dtype.kind == "i" and not shape and re.search("^sr$|rate|sample", name, re.IGNORECASE):
            data = min(_SAMPLE_RATE, value.dtype.limits[1])
        elif dtype.kind not in "fc" and _is_mask(name):
            data = np.ones(shape)
        elif dtype.kind == "b":
            data = random.integers(0, 2 if shape else 1, shape)
        elif dtype.kind in "iu" and self.ceiling:
            data = random.integers(0, self.ceiling, shape)
        elif rows := table_rows(value):  # Keras takes indices as floats
            data = random.integers(0, min(rows, np.iinfo(dtype).max) if dtype.kind in "iu" else rows, shape)
        elif dtype.kind in "fc" and math.prod(shape) == 1:  # most likely a rate or a scale
            data = random.uniform(0.5, 1, shape)
        elif dtype.kind in "fc":
            data = random.uniform(0.1, 1, shape) if self.positive else random.standard_normal(shape)
        elif dtype.itemsize == 1:
            low, high = map(int, value.dtype.limits)
            data = random.integers(low, high, shape, endpoint=True)
        else:  # most likely a count or a length
            data = random.integers(1, 4, shape)
        array = np.asarray(data, dtype)
        return [array, array.copy()] if isinstance(value.type, SequenceType) else array


def input_choices(
    module: Module, given: Mapping[str, Any], seed: int, fixed: Mapping[str, int]
) -> Iterator[InputChoice]:
    """Choices to try until the model runs, best first. Their sizes agree with the `given` arrays and with `fixed`."""
    inputs = module.inputs
    for sizes in _candidate_sizes(module, given, fixed):
        choice = InputChoice(module, given, sizes, seed)
        has_integers = any(inputs[name].dtype.numpy.kind in "iu" for name in choice.made_up)
        for ceiling in _CEILINGS if has_integers else [None]:
            yield attrs.evolve(choice, ceiling=ceiling)


def _candidate_sizes(module: Module, given: Mapping[str, Any], fixed: Mapping[str, int]) -> list[dict[str, int]]:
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


def _shape(value: Value, sizes: Mapping[str, int]) -> tuple[int, ...]:
    actual = (None if size is None else dims.substitute(size, sizes) for size in value.type.shape or ())
    return tuple(size if isinstance(size, int) else 3 for size in actual)


def _is_mask(name: str) -> bool:
    return "mask" in name.lower()


def _padded(name: str, value: Value, array: Array) -> Array | None:
    token, rows = marker(value), table_rows(value)
    # Its type alone may make it one, since the fault may be a mask that irc has lost.
    has_type = (array.ndim, array.dtype.kind) in ((2, "i"), (3, "f"))
    is_sequence = has_type or _is_mask(name) or token is not None or rows
    axis = array.ndim - 1 if _is_mask(name) else min(1, array.ndim - 1)
    if not is_sequence or axis < 0 or array.shape[axis] < 2:
        return None
    filler = 0 if token is None or _is_mask(name) or (rows and not 0 <= token < rows) else token
    padded = array.copy()
    for index, row in enumerate(np.moveaxis(padded, axis, 1) if axis else [padded]):
        # Lengths follow from the shape alone, so that tokens and their mask agree: a half, three quarters, a quarter.
        quarters = (2, 3, 1)[index % 3]
        row[max(1, len(row) * quarters // 4) :] = np.asarray(filler).astype(array.dtype)
    return padded
