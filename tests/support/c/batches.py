"""Builds many modules into one program, since linking and starting a compiler cost more than a small case does."""

import functools
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import attrs
import numpy as np
import pytest

import irc
from irc.api import build_pipeline
from irc.backends.base import find_backend
from irc.backends.c.printer import GraphPrinter
from irc.backends.c.sources import FILE_UNIT, LIBRARY_UNITS, PROGRAM_UNITS, Config, runtime_sources
from irc.backends.c.toolchain import NEEDED_FLAGS, Toolchain
from irc.backends.c.weights import Blob
from irc.ir import ExecutionError

STRICT = ("-Wall", "-Wextra", "-Werror")
SANITIZED = ("-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-DIRC_GROWTH=1")
ON_X86 = platform.machine() == "x86_64"
CPU_FLAGS = Path("/proc/cpuinfo").read_text().split() if os.path.exists("/proc/cpuinfo") else []
WIDEST = "avx512" if "avx512_vnni" in CPU_FLAGS else "avx2" if "avx2" in CPU_FLAGS else "generic" if ON_X86 else "neon"


def need(*programs):
    """CI installs them all, so there a missing one fails the test."""
    for program in programs:
        if not shutil.which(program) and not os.environ.get("CI"):
            pytest.skip(f"{program} is not installed")


@attrs.frozen
class Build:
    compiler: tuple[str, ...]
    flags: tuple[str, ...]
    isas: tuple[str, ...]
    emulator: tuple[str, ...] = ()

    def toolchain(self):
        need(self.compiler[0], *self.emulator[:1])
        return Toolchain((*self.compiler, *NEEDED_FLAGS, "-pthread", *STRICT, *self.flags))


CHECKED = Build(("gcc",), SANITIZED, (WIDEST,))
X86_SETS = ("avx512", "avx2", "generic")
OTHERS = {
    "generic": Build(("gcc",), SANITIZED, ("generic",)),
    "clang": Build(("clang",), ("-O2",), X86_SETS),
    "haswell": Build(("clang",), ("-O2",), X86_SETS, ("qemu-x86_64", "-cpu", "Haswell")),
    "nehalem": Build(("clang",), ("-O2",), X86_SETS, ("qemu-x86_64", "-cpu", "Nehalem")),
    "aarch64": Build(("aarch64-linux-gnu-gcc",), ("-O2", "-static"), ("neon",), ("qemu-aarch64",)),
    "cortex-a53": Build(
        ("aarch64-linux-gnu-gcc",), ("-O2", "-static"), ("neon",), ("qemu-aarch64", "-cpu", "cortex-a53")
    ),
    "zig": Build((sys.executable, "-m", "ziglang", "cc"), ("-O2", "-g0"), ("avx2",)),
}


@functools.cache
def _sources():
    """The runtime, with a `run` that takes the number of its program from the environment."""
    sources = runtime_sources()
    number, run = 'atoi(getenv("PROGRAM"))', sources["run.c"]
    changes = {
        "*irc_library.programs,": f"irc_library.programs[{number}],",
        "irc_given_count()": "program->input_count",
        "irc_result_count()": "program->output_count",
        "irc_step(context,": f"irc_run(context, {number},",
    }
    for old, new in changes.items():
        assert run.count(old) == 1
        run = run.replace(old, new)
    return sources | {"run.c": run}


class Batch:
    """`modules` are by name. Those that the target refuses raise that error when they are run.

    A `trimmed` batch compiles only the kernels that it calls, which is quicker where no other batch has its build.
    """

    def __init__(self, modules, build=CHECKED, level=0, trimmed=False, **options):
        backend, blob = find_backend("c", level=level, **options), Blob()
        printer, self.programs, self.refusals, self.build = GraphPrinter(blob.address), {}, {}, build
        for name, source in modules.items():
            module = irc.optimize(source, passes=build_pipeline(backend, level))
            try:
                backend.check_legal(module)
            except irc.Error as error:
                self.refusals[name] = error
                continue
            printer.add(backend.entry(module))
            self.programs[name] = len(self.programs), module
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        self.source = printer.text(blob.write(self.folder / "weights.bin"))
        units = [*LIBRARY_UNITS, FILE_UNIT, *PROGRAM_UNITS]
        config = Config.shared(build.isas, printer.needs.files)
        if trimmed:
            config = Config(isas=build.isas, files=printer.needs.files, functions=printer.needs.functions)
        program = build.toolchain().build(_sources() | {"config.h": config.text()}, units, {"graph.c": self.source})
        (self.folder / "run").write_bytes(program)
        (self.folder / "run").chmod(0o700)

    def code_of(self, name):
        return self.source.split("static Status forward")[self.programs[name][0]]

    def run(self, name, feeds, threads=1):
        """The outputs in order, after a second run on the same instance."""
        if name in self.refusals:
            raise self.refusals[name]
        number, module = self.programs[name]
        files = [self.folder / f"input{index}.npy" for index in range(len(module.inputs))]
        for file, key in zip(files, module.input_names, strict=True):
            np.save(file, feeds[key])
        command = [*self.build.emulator, self.folder / "run", "--repeat", "2", "--threads", str(threads)]
        command += ["--out", self.folder, "--weights", self.folder / "weights.bin", *files]
        environment = os.environ | {"PROGRAM": str(number)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        self.report = done.stdout
        if done.returncode == 1 and done.stderr.startswith("error: "):
            raise ExecutionError(done.stderr)
        assert done.returncode == 0, done.stderr
        return [np.load(self.folder / f"{index}.npy") for index in range(len(module.outputs))]
