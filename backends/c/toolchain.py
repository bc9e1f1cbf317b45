"""Finds a C compiler and builds with it. The runtime's objects are the same for all models, and are cached."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs

from irc.ir import OptionError
from irc.ir.errors import NoCompilerError

# Sizes wrap before they are checked, buffers share memory over time, and each operation of a model rounds.
NEEDED_FLAGS = ("-std=c11", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno")
# A compiler's first errors name the cause, and the rest mostly follow from them.
_MAX_ERROR_LINES = 10
_WHEEL_PROCESSORS = {"arm": "armv7l", "powerpc64le": "ppc64le"}  # where pip and compilers name them differently


@attrs.frozen
class Toolchain:
    command: tuple[str, ...]
    """The compiler, with the user's flags after ours."""

    @classmethod
    def find(cls, purpose: str) -> Toolchain:
        """The compiler that `CC` names, or the system's, or that of the `ziglang` package."""
        if os.name != "posix":
            raise NoCompilerError(f"{purpose} needs a POSIX system, such as Linux")
        named, flags = _words("CC"), _words("CFLAGS")
        for program, *own in [named] if named else [["cc"], ["gcc"], ["clang"]]:
            if path := shutil.which(program):
                return cls((os.path.abspath(path), *own, *NEEDED_FLAGS, "-O2", "-pthread", *flags))
        if not named and importlib.util.find_spec("ziglang"):
            # Zig adds debug information with absolute paths unless it is told not to.
            return cls((sys.executable, "-m", "ziglang", "cc", *NEEDED_FLAGS, "-O2", "-g0", "-pthread", *flags))
        missing = f"CC names {named[0]!r}, which was not found" if named else "none was found"
        raise NoCompilerError(
            f'{purpose} needs a C compiler, and {missing}. Install gcc or clang, or `pip install ".[native]"`.'
        )

    def build(
        self, runtime: Mapping[str, str], units: Sequence[str], own: Mapping[str, Path | str], *link: str
    ) -> bytes:
        """Link these units of the runtime's sources with the model's own files."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for name, source in {**runtime, **own}.items():
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(source, folder / name) if isinstance(source, Path) else (folder / name).write_text(
                    source
                )
            cache = _cache_folder() / _digest([self._identity(), *self.command, *runtime, *runtime.values()])
            jobs = [*((name, None) for name in own), *((unit, cache) for unit in units)]
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                objects = list(pool.map(lambda job: self._object(folder, *job), jobs))
            self._run([*objects, *link, "-lm", "-o", "result"], folder)
            return (folder / "result").read_bytes()

    def platform(self) -> str:
        """The tag of a wheel with what it builds."""
        if sys.platform != "linux":
            return sysconfig.get_platform()
        # The compiler's own processor, since it may be a cross-compiler.
        done = subprocess.run([*self.command, "-dumpmachine"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        processor = done.stdout.partition("-")[0]
        return f"linux_{_WHEEL_PROCESSORS.get(processor, processor)}"

    def _object(self, folder: Path, unit: str, cache: Path | None) -> str:
        name = unit.replace("/", "-").removesuffix(".c") + ".o"
        if cache and (contents := _read_cached(cache / name)):
            (folder / name).write_bytes(contents)
            return name
        self._run(["-c", unit, "-o", name], folder)
        if cache:
            _write_cached(cache / name, (folder / name).read_bytes())
        return name

    def _run(self, arguments: Sequence[str], folder: Path) -> None:
        command = [*self.command, "-fvisibility=hidden", *arguments]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        if done.returncode or not (folder / arguments[-1]).exists():
            detail = "\n".join(done.stderr.splitlines()[:_MAX_ERROR_LINES])
            raise OptionError(
                f"{Path(self.command[0]).name} could not build the model; irc needs gcc or clang\n{detail}"
            )

    @functools.cache  # noqa: B019  (a process meets few toolchains)
    def _identity(self) -> str:
        """Its macros tell the version and the target, and what `-march=native` comes to."""
        command = [*self.command, "-dM", "-E", "-x", "c", os.devnull]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace").stdout


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise OptionError(f"{variable} cannot be split into words: {error}") from None


def _digest(texts: Sequence[str]) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:32]


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "irc", "objects")


def _read_cached(path: Path) -> bytes | None:
    """An entry begins with the hash of the rest, so that a damaged one is built again."""
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        return entry[32:] if hashlib.sha256(entry[32:]).digest() == entry[:32] else None
    return None


def _write_cached(path: Path, contents: bytes) -> None:
    with contextlib.suppress(OSError):  # a home that is read-only only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(contents).digest() + contents)
