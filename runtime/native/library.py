"""Loads a package's library, and calls its kernels."""

from __future__ import annotations

import ctypes
import functools
import struct
import threading
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from irc.runtime.numpy.arena import current_arena
from irc.runtime.reference.common import Array

NATIVE = SimpleNamespace(library=None, lanes=0, addresses={})


class Tape:
    """Kernel calls, as C reads them, with the arrays that they point into."""

    def __init__(self) -> None:
        self.steps = bytearray()
        self.arrays: list[Array] = []
        self.own_bytes = 0


class Recorder(threading.local):
    tape: Tape | None = None


RECORDER = Recorder()


def library_name(contents: bytes) -> str:
    """The name holds a checksum: it reveals damage, and keeps a process from reusing an older library by its path."""
    return f"kernels-{zlib.crc32(contents):08x}.so"


def load_library(name: str, lanes: int) -> None:
    """Use the library in the folder `native`, whose vectors hold `lanes` floats, or warn that it cannot run here."""
    path, NATIVE.lanes = Path(__file__).absolute().parent / "native" / name, lanes
    try:
        if library_name(path.read_bytes()) != path.name:
            raise OSError("it is damaged")
        library = ctypes.CDLL(str(path))
        if not library.suits_processor():
            raise OSError("it was built for another kind of processor")
    except OSError as error:
        message = f"running on NumPy alone, since {path} cannot be used ({error}); compile the model on this machine"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return
    library.run_steps.argtypes = ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64
    NATIVE.library, NATIVE.addresses = library, {}


def twin_of(twin: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a wrapper give way to its NumPy twin when no library is loaded."""

    def decorate(wrapper: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(wrapper)
        def either(*operands: Any, **attributes: Any) -> Any:
            return (wrapper if NATIVE.library else twin)(*operands, **attributes)

        return either

    return decorate


def run_steps(steps: bytes) -> None:
    if not NATIVE.library.run_steps(steps, len(steps), min(current_arena().threads, 2**16)):
        raise MemoryError("a native kernel could not allocate its scratch memory")


def call_kernel(name: str, *fields: Array | int | float | None) -> None:
    """Run a C kernel on a record with these fields, in which an array is its address and a float is a double."""
    if name not in NATIVE.addresses:
        NATIVE.addresses[name] = ctypes.cast(NATIVE.library[name], ctypes.c_void_p).value
    layout = "".join(["d" if type(field) is float else "q" for field in fields])
    values = [field.ctypes.data if isinstance(field, np.ndarray) else 0 if field is None else field for field in fields]
    step = struct.pack("Qq" + layout, NATIVE.addresses[name], 8 * len(fields), *values)
    run_steps(step)
    if tape := RECORDER.tape:
        tape.steps += step
        tape.arrays += [field for field in fields if isinstance(field, np.ndarray)]
