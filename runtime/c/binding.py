"""Calls the C library of a `--native` package. context.h declares its functions."""

from __future__ import annotations

import ctypes
import struct
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from irc.runtime.numpy.arena import aligned_bytes, current_arena
from irc.runtime.reference.common import Array

Ports: TypeAlias = Sequence[tuple[str, int]]
"""The dtype and rank of each input, or of each output."""

# By C's `Status`. Any other is a ValueError.
NATIVE_ERRORS: dict[int, type[Exception]] = {3: IndexError, 4: MemoryError}


def library_name(contents: bytes) -> str:
    """The name holds a checksum: it reveals damage, and keeps a process from reusing an older library by its path."""
    return f"model-{zlib.crc32(contents):08x}.so"


def open_library(beside: str, name: str) -> ctypes.CDLL | None:
    """The library in the folder `native`, or None and a warning if it cannot run here."""
    path = Path(beside).absolute().parent / "native" / name
    try:
        if library_name(path.read_bytes()) != name:
            raise OSError("it is damaged")
        library = ctypes.CDLL(str(path))
        pointer = library.model_irc_choose_kernels.restype = ctypes.c_void_p
        if not library.model_irc_choose_kernels():
            raise OSError("it was built for another kind of processor")
    except OSError as error:
        message = f"running on NumPy alone, since {path} cannot be used ({error}); compile the model on this machine"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return None
    library.model_irc_create.argtypes = pointer, pointer, ctypes.c_int
    library.model_irc_run.argtypes = pointer, ctypes.c_int, pointer, pointer, pointer, pointer
    library.model_irc_destroy.argtypes = library.model_irc_message.argtypes = (pointer,)
    library.model_irc_message.restype = ctypes.c_char_p
    return library


def aligned_weight(array: Array) -> Array:
    """Those from the file are dense and start on a cache line already."""
    if array.flags.c_contiguous and not array.ctypes.data % 64:
        return array
    copy: Array = np.ndarray(array.shape, array.dtype, aligned_bytes(array.nbytes))
    copy[...] = array
    return copy


class NativeInstance:
    """The memory and threads of one run at a time."""

    def __init__(self, model: NativeModel, threads: int) -> None:
        self.destroy, self.context = model.library.model_irc_destroy, ctypes.c_void_p()
        if model.library.model_irc_create(ctypes.byref(self.context), model.addresses, min(threads, 2**16)):
            raise MemoryError("the native library could not allocate its buffers")
        self.outputs = (ctypes.c_void_p * max(len(outputs) for _, outputs in model.ports))()
        self.sizes = (ctypes.c_int64 * max(sum(rank for _, rank in outputs) for _, outputs in model.ports))()

    def __del__(self) -> None:
        self.destroy(self.context)


class NativeModel:
    def __init__(self, library: ctypes.CDLL, weights: Sequence[Array], ports: Sequence[tuple[Ports, Ports]]) -> None:
        self.library, self.ports = library, ports
        self.weights = list(map(aligned_weight, weights))
        self.addresses = (ctypes.c_void_p * len(weights))(*(array.ctypes.data for array in self.weights))

    def run(self, program: int, *given: Any) -> list[Array]:
        arena, (inputs, outputs) = current_arena(), self.ports[program]
        instance = arena.native = arena.native or NativeInstance(self, arena.threads)
        arrays, addresses, sizes = [], [], list[int]()
        for data, (dtype, rank) in zip(given, inputs, strict=True):
            array = np.asarray(data, dtype, "C")
            arrays.append(array := array if array.flags.aligned else array.copy())
            if array.ndim != rank:
                raise ValueError(f"a kernel gave {array.ndim} axes where the model has {rank}")
            addresses.append(array.ctypes.data)
            sizes += array.shape
        packed = struct.pack(f"{len(addresses)}P", *addresses), struct.pack(f"{len(sizes)}q", *sizes)
        if status := self.library.model_irc_run(instance.context, program, *packed, instance.outputs, instance.sizes):
            message = self.library.model_irc_message(instance.context).decode(errors="replace")
            raise NATIVE_ERRORS.get(status, ValueError)(message)
        results, start = [], 0
        for address, (dtype, rank) in zip(instance.outputs, outputs, strict=False):
            results.append(result := np.empty(instance.sizes[start : start + rank], dtype))
            ctypes.memmove(result.ctypes.data, address, result.nbytes)
            start += rank
        return results
