"""The user's samples, as checked feeds of a module."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import numpy as np

from irc.ir import Array, Module, OptionError, TensorType, Value
from irc.ir.errors import suggest
from irc.runtime.interpreter import declared_shape
from irc.runtime.reference.signature import check_tensor
from irc.transforms.calibration.runner import Runner
from irc.transforms.calibration.spool import Spool
from irc.transforms.calibration.tables import UNNAMED, Table, array_table, read_tables

Feeds: TypeAlias = dict[str, Array]

_HELD_OUT_SHARE = 8  # one sample in so many
_MAX_HELD_OUT = 32  # more would hardly move the figure


@attrs.frozen
class Subset:
    """Some of the samples. Each iteration reads them anew."""

    read: Callable[[], Iterable[Feeds]]
    indices: frozenset[int]

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Feeds]:
        return (feeds for index, feeds in enumerate(self.read()) if index in self.indices)

    def spread(self, count: int) -> Subset:
        """At most `count` of them, evenly spaced, since files are often sorted by class."""
        ordered, count = sorted(self.indices), min(count, len(self))
        middles = ((2 * part + 1) * len(self) // (2 * count) for part in range(count))
        return Subset(self.read, frozenset(ordered[position] for position in middles))


@attrs.frozen
class Samples:
    calibration: Subset
    held_out: Subset


def read_samples(source: Any, module: Module) -> Samples:
    """Check all samples and split them. `source` is a file, what such a file holds, or an iterable of feeds."""
    for name, value in module.inputs.items():
        if not isinstance(value.type, TensorType):
            raise OptionError(f"input {name!r} is a sequence, for which samples cannot be given")
    if tables := _tables(source):
        named = _named(tables, module)

        read: Callable[[], Iterable[Feeds]] = functools.partial(_table_samples, named, module)
        count = sum(1 for _ in read())
    else:
        spool = Spool(_checked(_given_feeds(source, module), module))
        read, count = spool.__iter__, len(spool)
    if count < 2:
        raise OptionError(f"calibration needs at least 2 samples, since it holds some aside, but got {count}")
    if module.state.keys() - next(iter(read())).keys():
        read = Spool(_with_state(read(), module)).__iter__
    everything = Subset(read, frozenset(range(count)))
    held_out = everything.spread(min(max(count // _HELD_OUT_SHARE, 1), _MAX_HELD_OUT))
    return Samples(Subset(read, everything.indices - held_out.indices), held_out)


def _with_state(samples: Iterable[Feeds], module: Module) -> Iterator[Feeds]:
    """Samples that give no state are the steps of one stream, since a state at rest shows nothing of its range."""
    runner, state = Runner(module), {}
    for name in module.state:
        value = module.inputs[name]
        if name in module.defaults:
            state[name] = module.defaults[name]
        elif value.static_shape is not None:
            state[name] = np.zeros(value.static_shape, value.dtype.numpy)
    for feeds in samples:
        if missing := [name for name in module.state if name not in feeds and name not in state]:
            raise OptionError(f"there are no samples for the state {missing}; add them, or give --input-shape")
        yield (step := state | feeds)
        outputs = dict(zip(module.output_names, runner.run(step), strict=True))
        state = {name: outputs[output] for name, output in module.state.items()}


def _tables(source: Any) -> dict[str, Table] | None:
    if isinstance(source, str | os.PathLike):
        if not (tables := read_tables(Path(source).expanduser())):
            raise OptionError(f"{source} holds no arrays")
        return tables
    if isinstance(source, Mapping):
        return {name: array_table(_as_array(name, rows)) for name, rows in source.items()}
    return {UNNAMED: array_table(source)} if isinstance(source, np.ndarray) else None


def _as_array(name: str, data: Any) -> Array:
    try:
        return np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        raise OptionError(f"the samples of {name!r} are no array: {error}") from error


def _named(given: Mapping[str, Any], module: Module) -> dict[str, Any]:
    """By the names of the inputs. Arrays without names go to the inputs without defaults, in order."""
    optional = module.defaults.keys() | module.state.keys()
    needed = [name for name in module.input_names if name not in optional]
    if list(given) == [f"arr_{index}" for index in range(len(given))] and not given.keys() & module.inputs.keys():
        if len(given) != len(needed):
            raise OptionError(f"the model takes {needed}, so the samples must be arrays by these names, as in a .npz")
        return dict(zip(needed, given.values(), strict=True))
    for name in given:
        if name not in module.inputs:
            hint = suggest(str(name), module.inputs) or f"; it takes {module.input_names}"
            raise OptionError(f"there are samples for {name!r}, but the model has no such input{hint}")
    if missing := [name for name in needed if name not in given]:
        raise OptionError(f"there are no samples for {missing}; add them, or fix those inputs with --freeze")
    return dict(given)


def _table_samples(tables: Mapping[str, Table], module: Module) -> Iterator[Feeds]:
    return _checked(_table_feeds(tables, module), module)


def _table_feeds(tables: Mapping[str, Table], module: Module) -> Iterator[Feeds]:
    columns: dict[str, Iterator[Array]] = {}
    counts: dict[str, int] = {}
    for name, table in tables.items():
        value = module.inputs[name]
        if not table.shape and not value.rank:  # such as a sampling rate, which all samples share
            columns[name] = itertools.repeat(next(table.rows()))
        else:
            counts[name], columns[name] = _column(name, table, value)
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{count} of {name!r}" for name, count in counts.items())
        raise OptionError(f"every input needs the same count of samples, but there are {found}")
    for row in itertools.islice(zip(*columns.values(), strict=False), max(counts.values(), default=1)):
        yield dict(zip(columns, row, strict=True))


def _column(name: str, table: Table, value: Value) -> tuple[int, Iterator[Array]]:
    """How many feeds of an input the table gives, and those. A row is a whole feed, or one item of a batch."""
    sizes = declared_shape(value.type) or ()
    if table.shape and _fits(table.shape[1:], sizes):
        return table.shape[0], table.rows()
    if sizes and table.shape and _fits(table.shape[1:], sizes[1:]):
        batch = max(sizes[0], 1) if isinstance(sizes[0], int) else 1
        if batch > 1 and table.shape[0] < 2 * batch:
            raise OptionError(f"{name!r} takes {batch} rows at a time, so {table.shape[0]} rows are under 2 samples")
        return table.shape[0] // batch, map(np.stack, zip(*[table.rows()] * batch, strict=False))
    row = sizes[1:] if sizes and (sizes[0] == 1 or not isinstance(sizes[0], int)) else sizes
    wanted = ", ".join(["samples", *("?" if size is None else str(size) for size in row)])
    raise OptionError(f"the samples of {name!r} must have shape [{wanted}], got {list(table.shape)}")


def _fits(shape: tuple[int, ...], sizes: tuple[int | str | None, ...]) -> bool:
    pairs = zip(shape, sizes, strict=False)
    return len(shape) == len(sizes) and all(got == wanted or not isinstance(wanted, int) for got, wanted in pairs)


def _given_feeds(source: Any, module: Module) -> Iterator[Feeds]:
    if not isinstance(source, Iterable):
        raise OptionError(f"calibrate takes a file, arrays or an iterable of feeds, not a {type(source).__name__}")
    for feed in source:
        is_positional = isinstance(feed, list | tuple) and all(hasattr(item, "shape") for item in feed)
        arrays = feed if is_positional else [feed]
        given = feed if isinstance(feed, Mapping) else {f"arr_{index}": item for index, item in enumerate(arrays)}
        feeds = {name: _as_array(name, data) for name, data in _named(given, module).items()}
        yield {name: x[None] if x.ndim == module.inputs[name].rank - 1 else x for name, x in feeds.items()}


def _checked(samples: Iterable[Feeds], module: Module) -> Iterator[Feeds]:
    inputs = module.inputs
    for index, feeds in enumerate(samples):
        sizes: dict[str, int] = {}
        try:
            checked = {name: _checked_array(name, array, inputs[name], sizes) for name, array in feeds.items()}
        except ValueError as error:
            raise OptionError(f"sample {index}: {error}") from None
        yield checked


def _checked_array(name: str, array: Array, value: Value, sizes: dict[str, int]) -> Array:
    dtype = value.dtype.numpy
    # Integers for a float input are mostly pixels that nobody has scaled yet.
    if array.dtype.kind not in {"f": "f", "c": "fc"}.get(dtype.kind, "biu"):
        raise ValueError(f"input {name!r} must be {dtype}, got {array.dtype}; prepare samples as the model's inputs")
    with np.errstate(over="ignore"):
        converted = array.astype(dtype, copy=False)
    if dtype.kind in "fc" and not np.isfinite(converted).all():
        raise ValueError(f"input {name!r} holds {'NaN' if np.isnan(converted).any() else 'an infinity'}")
    if dtype.kind not in "fc" and not np.array_equal(converted, array):
        raise ValueError(f"input {name!r} is {dtype}, which cannot hold these {array.dtype} values")
    return check_tensor(name, converted, dtype, declared_shape(value.type) or (), sizes)
