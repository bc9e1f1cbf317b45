"""The part of a generated package that is the same for every model: weights, buffers and `run`."""

from __future__ import annotations

import contextvars
import json
import mmap
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from irc.runtime.numpy.arena import ARENA, Arena
from irc.runtime.reference.common import Array
from irc.runtime.reference.signature import check_sequence, check_tensor, complete_inputs

# From NumPy 2, a context holds the floating-point error settings, so that a run need not make them anew.
ERRORS_FOLLOW_CONTEXT = not np.__version__.startswith("1.")


def open_weights(beside: str, checksum: int) -> SimpleNamespace:
    """The weights as read-only views of the mapped file, which processes share."""
    folder = Path(beside).parent
    index, found = (folder / "weights.json").read_bytes(), 0
    with (folder / "weights.bin").open("rb") as file:
        # Read rather than mapped, so that rows which no run touches take no memory; in pieces that stay in cache.
        while piece := file.read(2**18):
            found = zlib.crc32(piece, found)
        if zlib.crc32(b"".join(index.split()), found) != checksum:
            raise ValueError(f"{file.name} or its index is damaged or from another model; compile the model again")
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b""
    weights = SimpleNamespace()
    for name, (offset, dtype, stored, sizes) in json.loads(index)["arrays"].items():
        array: Array = np.ndarray(stored, dtype, data, offset)
        setattr(weights, name, array if stored == sizes else np.broadcast_to(array, sizes))
    return weights


class Executor:
    """Runs the model. It owns its buffers, may be called from several threads at once, and can be pickled."""

    inputs: ClassVar[Mapping[str, tuple[str, Any]]]
    """The dtype and shape of each input. A name stands for a size that may vary between calls."""
    outputs: ClassVar[Mapping[str, tuple[str, Any]]]
    _sequences: ClassVar[tuple[str, ...]] = ()
    _defaults: ClassVar[Mapping[str, Array]] = {}
    _weights: ClassVar[SimpleNamespace]
    _buffers: ClassVar[Callable[..., Any]]
    _forward: ClassVar[Callable[..., Any]]

    def __init__(self, threads: int = 1) -> None:
        if threads < 1:
            raise ValueError(f"threads must be at least 1, got {threads}")
        self.threads = threads
        self._idle: list[contextvars.Context] = []
        self._checks = [
            (name, check_sequence if name in self._sequences else check_tensor, np.dtype(dtype), sizes)
            for name, (dtype, sizes) in self.inputs.items()
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.threads,)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name. The inputs stay as they are, and later calls leave the outputs alone."""
        arrays, sizes = self._accept(inputs)
        try:
            context = self._idle.pop()
        except IndexError:
            context = self._new_context()
        try:
            return self._execute(context, arrays, sizes)
        finally:
            self._idle.append(context)

    def _new_context(self) -> contextvars.Context:
        context = contextvars.Context()
        context.run(ARENA.set, Arena(self.threads, vars(self._weights).values()))
        if ERRORS_FOLLOW_CONTEXT:
            context.run(np.seterr, all="ignore")
        return context

    def _accept(self, inputs: Mapping[str, Any]) -> tuple[list[Any], dict[str, int]]:
        """The inputs in order, and the values of the named sizes."""
        if type(inputs) is not dict or inputs.keys() != self.inputs.keys():
            inputs = complete_inputs(inputs, self.inputs, self._defaults)
        sizes: dict[str, int] = {}
        arrays = [check(name, inputs[name], dtype, declared, sizes) for name, check, dtype, declared in self._checks]
        return arrays, sizes

    def _execute(self, context: contextvars.Context, arrays: list[Any], sizes: dict[str, int]) -> dict[str, Any]:
        arena, key, model = context[ARENA], tuple(sizes.values()), type(self)
        buffers = arena.views.get(key) or arena.lay_out(key, model._buffers(sizes))
        if ERRORS_FOLLOW_CONTEXT:
            return context.run(model._forward, self._weights, buffers, *arrays)
        with np.errstate(all="ignore"):
            return context.run(model._forward, self._weights, buffers, *arrays)
