"""The large models of the benchmarks. Each is built once, into a folder of its own.

A case holds the model, and in case.json its file name. Unless it is a decoder, it also has inputs, the outputs that the
source's own framework gave for them, and the tolerances within which irc must match those.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("IRC_CASES", ".cache/cases")).resolve()
SPEC = "case.json"


def case_folder(name):
    """Building takes a process of its own, since a framework that stayed imported would disturb the timings."""
    if not (FOLDER / name / SPEC).exists():
        command = [sys.executable, "-m", "benchmarks.cases", name]
        subprocess.run(command, check=True, cwd=Path(__file__).parents[2], env=os.environ | {"IRC_CASES": str(FOLDER)})
    return FOLDER / name


def finish_case(model, feeds=None, expected=None, atol=1e-4):
    """The spec comes last, and so marks a case as whole."""
    spec = {"model": model.name, "rtol": 1e-4, "atol": atol}
    for side, file, arrays in (("inputs", "inputs.npz", feeds), ("outputs", "expected.npz", expected)):
        if arrays:
            np.savez(model.with_name(file), *arrays.values())
            spec[side] = list(arrays)
    model.with_name(SPEC).write_text(json.dumps(spec, indent=1) + "\n")


def noise(*shape, scale=1.0):
    return np.random.default_rng(len(shape)).uniform(-scale, scale, shape).astype(np.float32)
