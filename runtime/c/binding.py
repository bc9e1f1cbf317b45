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
# Below this size, copying an output costs less than the page faults of a new buffer for the next run.
RELEASED_BYTES = 2**23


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
    library.model_irc_clear_journal.argtypes = library.model_irc_undo.argtypes = (pointer,)
    library.model_irc_release.argtypes, library.model_irc_release.restype = (pointer, pointer, ctypes.c_size_t), pointer
    library.model_irc_free.argtypes = (pointer,)
    library.model_irc_message.restype = ctypes.c_char_p
    return library


def aligned_weight(array: Array) -> Array:
    """Those from the file are dense and start on a cache line already."""
    if array.flags.c_contiguous and not array.ctypes.data % 64:
        return array
    copy: Array = np.ndarray(array.shape, array.dtype, aligned_bytes(array.nbytes))
    copy[...] = array
    return copy


class ReleasedOutput:
    """Memory that the library has handed over. NumPy makes an array of it, and keeps it alive."""

    def __init__(self, library: ctypes.CDLL, memory: int, address: int, shape: Sequence[int], dtype: str) -> None:
        self.free, self.memory = library.model_irc_free, memory
        self.__array_interface__ = {"data": (address, False), "shape": tuple(shape), "typestr": np.dtype(dtype).str}

    def __del__(self) -> None:
        self.free(self.memory)


class NativeInstance:
    """The memory and threads of one run at a time."""

    def __init__(self, model: NativeModel, threads: int) -> None:
        self.library, self.context = model.library, ctypes.c_void_p()
        if model.library.model_irc_create(ctypes.byref(self.context), model.addresses, min(threads, 2**16)):
            raise MemoryError("the native library could not allocate its buffers")
        self.outputs = (ctypes.c_void_p * max(len(outputs) for _, outputs in model.ports))()
        self.sizes = (ctypes.c_int64 * max(sum(rank for _, rank in outputs) for _, outputs in model.ports))()

    def __del__(self) -> None:
        self.library.model_irc_destroy(self.context)

    def clear_journal(self) -> None:
        self.library.model_irc_clear_journal(self.context)

    def undo(self) -> None:
        self.library.model_irc_undo(self.context)

    def output(self, address: int, shape: Sequence[int], dtype: str) -> Array:
        """An array that later runs leave alone."""
        copy = np.empty(shape, dtype)
        if copy.nbytes >= RELEASED_BYTES and (
            memory := self.library.model_irc_release(self.context, address, copy.nbytes)
        ):
            return np.asarray(ReleasedOutput(self.library, memory, address, shape, dtype))
        ctypes.memmove(copy.ctypes.data, address, copy.nbytes)
        return copy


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
            # A decoder has dozens of caches, and asking NumPy for an address is slow.
            if (address := arena.cache_addresses.get(id(data))) is None:
                data = np.asarray(data, dtype, "C")
                arrays.append(data if data.flags.aligned else data.copy())
                if data.ndim != rank:
                    raise ValueError(f"a kernel gave {data.ndim} axes where the model has {rank}")
                address = arrays[-1].ctypes.data
            addresses.append(address)
            sizes += data.shape
        packed = struct.pack(f"{len(addresses)}P", *addresses), struct.pack(f"{len(sizes)}q", *sizes)
        if status := self.library.model_irc_run(instance.context, program, *packed, instance.outputs, instance.sizes):
            message = self.library.model_irc_message(instance.context).decode(errors="replace")
            raise NATIVE_ERRORS.get(status, ValueError)(message)
        results, start = [], 0
        for address, (dtype, rank) in zip(instance.outputs, outputs, strict=False):
            results.append(instance.output(address, instance.sizes[start : start + rank], dtype))
            start += rank
        return results
