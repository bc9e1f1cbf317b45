"""Runs a folder of the `c` target from Python, by building its program `run` and calling that."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from irc.backends.c.folder import SIGNATURE_FILE
from irc.backends.c.sources import FILE_UNIT, LIBRARY_UNITS, PROGRAM_UNITS, Config, choose_isas
from irc.backends.c.state import decode_state, encode_state
from irc.backends.c.toolchain import Toolchain
from irc.backends.runtime import Session
from irc.ir import Array, DType, ExecutionError, ModelError, Module, TensorType, dims
from irc.runtime.reference.signature import check_tensor, complete_inputs

_OWN_UNITS = ("graph.c", "weights.c")


class ProgramSession(Session):
    """The folder itself is left as it is. This compiles and runs its code."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.folder, source = Path(folder).absolute(), Path(folder, "src")
        try:
            signature = json.loads((self.folder / SIGNATURE_FILE).read_bytes())
            self.inputs, self.outputs = (
                {port["name"]: (port["dtype"], tuple(port["shape"])) for port in signature[kind]}
                for kind in ("inputs", "outputs")
            )
            self.optional: list[str] = signature["optional"]
            self._states, self._state_tag = signature.get("state", []), signature.get("state_tag")
            files = {str(path.relative_to(source)): path for path in sorted(source.rglob("*.[ch]"))}
            runtime = {name: path.read_text("utf-8") for name, path in files.items() if name not in _OWN_UNITS}
            runtime["config.h"] = Config.shared(choose_isas(signature["isas"]), signature["kernels"]).text()
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{folder} is damaged ({error}); compile the model again") from None
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._program = Path(self._scratch.name, "run")
        own, units = (
            {name: files[name] for name in _OWN_UNITS if name in files},
            [*LIBRARY_UNITS, FILE_UNIT, *PROGRAM_UNITS],
        )
        self._program.write_bytes(Toolchain.find("running the c target").build(runtime, units, own))
        self._program.chmod(0o700)

    def signature(self) -> Module:
        module = Module(defaults=dict.fromkeys(self.optional, np.empty(0)))
        for name, (dtype, shape) in self.inputs.items():
            module.add_input(
                name, TensorType(DType(dtype), [dims.symbol(n) if isinstance(n, str) else n for n in shape])
            )
        return module

    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str] = (), threads: int = 1) -> dict[str, Array]:
        try:
            return self._run(feeds, threads)
        except (TypeError, ValueError) as error:
            raise ExecutionError(str(error)) from error

    def _run(self, inputs: Mapping[str, Any], threads: int) -> dict[str, Array]:
        inputs = dict(inputs)
        states = [np.asarray(inputs.pop(row["name"]), row["dtype"]) for row in self._states if row["name"] in inputs]
        given, sizes = complete_inputs(inputs, self.inputs, dict.fromkeys(self.optional, np.empty(0))), dict[str, int]()
        with tempfile.TemporaryDirectory(dir=self._scratch.name) as scratch:
            files = []
            for index, (name, (dtype, shape)) in enumerate(self.inputs.items()):
                files.append(os.path.join(scratch, f"input{index}.npy") if name in inputs else "-")
                if name in inputs:
                    np.save(files[-1], check_tensor(name, given[name], np.dtype(dtype), shape, sizes))
            options = ["--threads", str(threads), "--weights", str(self.folder / "weights.bin"), "--out", scratch]
            saved = Path(scratch, "state.bin")
            if states:
                saved.write_bytes(encode_state(self._state_tag, states))
                options += ["--state", str(saved)]
            done = subprocess.run([self._program, *options, *files], capture_output=True, errors="replace")
            if done.returncode:
                raise ExecutionError(done.stderr.strip().removeprefix("error: ") or f"run ended with {done.returncode}")
            outputs = {name: np.load(Path(scratch, f"{index}.npy")) for index, name in enumerate(self.outputs)}
            return outputs | (decode_state(saved.read_bytes(), self._states) if states else {})
