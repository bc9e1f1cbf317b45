"""Builds all kernels into one library, and loads it into irc's own copy of the wrappers."""

import functools
import tempfile
from pathlib import Path

import attrs

from irc.backends.numpy.native.build import build_library, find_toolchain
from irc.backends.numpy.native.twins import C_FILES
from irc.runtime.native.library import NATIVE, load_library


def toolchain_for(lanes):
    """This machine's toolchain, held back to narrower vectors. None if it has none so wide."""
    toolchain = find_toolchain()
    if lanes >= toolchain.lanes:
        return toolchain if lanes == toolchain.lanes else None
    return attrs.evolve(toolchain, features=("avx2", "fma") if lanes == 8 else ())


@functools.cache
def _built(toolchain):
    name, files = build_library(toolchain, {name for names in C_FILES.values() for name in names}, "")
    return name, files[name]


def load_kernels(toolchain):
    name, contents = _built(toolchain)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(contents)
        load_library(str(Path(folder, name)), toolchain.lanes)
    assert NATIVE.library
