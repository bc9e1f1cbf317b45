"""Builds a package's library with the system's C compiler."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs

from irc.ir import OptionError
from irc.runtime import native
from irc.runtime.native.library import library_name

_SOURCES = Path(native.__file__).parent
_ALWAYS = ("steps.c", "threads.c", "loop.c")
_FLAGS = ("-std=gnu11", "-O2", "-fPIC", "-pthread", "-fvisibility=hidden", "-fno-math-errno", "-fno-strict-aliasing")
_AVX2 = ("avx2", "fma")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")


@attrs.frozen
class Toolchain:
    command: tuple[str, ...]
    features: tuple[str, ...]
    """The x86 extensions that the kernels may use. Each is checked when the library is loaded."""

    @property
    def lanes(self) -> int:
        return 16 if "avx512f" in self.features else 8 if self.features else 4


def find_toolchain() -> Toolchain:
    """The compiler that `CC` names, or else the system's, set up for this processor."""
    if os.name != "posix" or sys.maxsize < 2**32:
        raise OptionError("--native needs a 64-bit system with POSIX threads, such as Linux")
    try:
        named = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise OptionError(f"CC is not a command: {error}") from None
    for command in [named] if named else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return Toolchain(tuple(command), _features(tuple(command)))
    missing = f"CC names {named[0]!r}, which was not found" if named else "none was found"
    raise OptionError(f"--native needs a C compiler, and {missing}. Install gcc or clang, or leave out --native.")


@functools.cache
def _features(command: tuple[str, ...]) -> tuple[str, ...]:
    # A compiler that has no -march=native lists nothing, and so gets the portable code.
    macros = _run([*command, "-march=native", "-dM", "-E", "-x", "c", os.devnull]).stdout.split()
    choices = (*_AVX512, "avx512vnni"), _AVX512, _AVX2, ()
    return next(features for features in choices if all(f"__{name.upper()}__" in macros for name in features))


def _run(command: list[str], folder: str | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")


def _compile(command: list[str], files: Mapping[str, bytes]) -> bytes:
    """What the command makes of these files, in a folder of its own."""
    with tempfile.TemporaryDirectory() as folder:
        for name, contents in files.items():
            Path(folder, name).write_bytes(contents)
        program = str(Path(shutil.which(command[0]) or command[0]).absolute())
        done, result = _run([program, *command[1:], "-o", "result"], folder), Path(folder, "result")
        if done.returncode or not result.exists():
            detail = "\n".join(done.stderr.splitlines()[:10])
            raise OptionError(f"{command[0]} could not build the kernels; --native needs gcc or clang\n{detail}")
        return result.read_bytes()


@functools.lru_cache(32)
def _object(command: tuple[str, ...], text: bytes) -> bytes:
    return _compile([*command, *_FLAGS, "-c", "unit.c"], _shipped("*.[ch]") | {"unit.c": text})


def _shipped(pattern: str) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(_SOURCES.glob(pattern))}


def build_library(toolchain: Toolchain, kernels: Collection[str], loops: str) -> tuple[str, dict[str, bytes]]:
    """The library's name, and the files of the folder `native`: it, these C files of kernels, and the loops' source."""
    baseline, vectors = toolchain.command, (*toolchain.command, *(f"-m{name}" for name in toolchain.features))
    required = " && ".join(f'HAS("{name}")' for name in toolchain.features) or "1"
    names = sorted({*_ALWAYS, *kernels})
    # Reading the x86 header takes longer than most files do, so they are compiled as two units, side by side.
    groups = [[name for name in names if (name == "product.c") == alone] for alone in (True, False)]
    units = [
        ((*vectors, "-ffp-contract=fast"), "".join(f'#include "{name}"\n' for name in group))
        for group in groups
        if group
    ]
    # A formula rounds after each operation, as NumPy does: fused, x * x - x * x could be negative.
    units += [((*vectors, "-ffp-contract=off"), loops)] if loops else []
    units.append(((*baseline, f"-DREQUIRED_FEATURES={required}"), '#include "processor.c"\n'))
    with ThreadPoolExecutor() as pool:
        compiled = pool.map(lambda unit: _object(unit[0], unit[1].encode()), units)
        objects = {f"unit{index}.o": contents for index, contents in enumerate(compiled)}
    library = _compile([*baseline, "-shared", "-pthread", *objects, "-lm"], objects)
    files = _shipped("*.h") | {name: (_SOURCES / name).read_bytes() for name in (*names, "processor.c")}
    if loops:
        files["loops.c"] = loops.encode()
    return library_name(library), files | {library_name(library): library}
