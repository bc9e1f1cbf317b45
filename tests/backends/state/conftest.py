import json
import subprocess

import numpy as np
import pytest

import irc
from tests.support.c.folders import make


class ProgramModel:
    """The interface of a package's `Model`, on the program `run` of a C folder."""

    def __init__(self, folder, scratch):
        self.folder, self.scratch = folder, scratch
        signature = json.loads((folder / "signature.json").read_text())
        self.inputs, self.outputs = ([port["name"] for port in signature[side]] for side in ("inputs", "outputs"))

    def reset(self):
        (self.scratch / "state").unlink(missing_ok=True)

    def run(self, feeds):
        for index, name in enumerate(self.inputs):
            np.save(self.scratch / f"in{index}.npy", feeds[name])
        command = [self.folder / "run", "--state", "state", *(f"in{index}.npy" for index in range(len(self.inputs)))]
        done = subprocess.run(command, cwd=self.scratch, capture_output=True, text=True)
        if done.returncode:
            assert done.stderr.startswith("error: "), done.stderr
            raise ValueError(done.stderr)
        return {name: np.load(self.scratch / f"{index}.npy") for index, name in enumerate(self.outputs)}


@pytest.fixture(scope="session")
def compile_stateful(tmp_path_factory):
    """Gives a function that makes models of the result."""

    def compile_(model, kind, state="auto"):
        out = tmp_path_factory.mktemp("state") / "net"
        if kind != "c":
            return irc.load_package(irc.compile(model, out=out, state=state, native=kind == "native").out).Model
        make(irc.compile(model, "c", out, state=state, isa=["generic"]).out, "run", "static")
        return lambda: ProgramModel(out, tmp_path_factory.mktemp("run"))

    return compile_
