"""Runs a written model with the `mace_run` that the environment variable MACE_RUN names."""

from __future__ import annotations

import math
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from irc.backends.mace.files import file_name
from irc.formats import mace
from irc.ir import Array, Error, OptionError

# `mace_run` retries for ever when it cannot create an engine.
_PATIENCE_SECONDS = 900


def run(folder: Path, feeds: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
    """The outputs of the model in `folder`, by their written names."""
    program = os.environ.get("MACE_RUN")
    if not program:
        raise OptionError("no package ships MACE's runtime; set MACE_RUN to the path of a mace_run that you built")
    (net,) = mace.MultiNetDef.FromString((folder / mace.GRAPH_FILE).read_bytes()).net_def
    # It looks for files that start with the first input's name, so that must be the prefix of no other.
    inputs = sorted(net.input_info, key=lambda port: -len(file_name(port.name)))
    with tempfile.TemporaryDirectory() as scratch:
        fed, fetched = Path(scratch, "in"), Path(scratch, "out")
        fed.mkdir()
        fetched.mkdir()
        for port in inputs:
            data = _feed(port, feeds).tobytes()
            (fed / file_name(port.name)).write_bytes(data)
            Path(f"{fed}_{file_name(port.name)}").write_bytes(data)
        flags = {"model_file": folder / mace.GRAPH_FILE, "model_data_file": folder / mace.DATA_FILE}
        # Given folders, it runs the model once and skips its benchmark of the machine. It still reads `input_file`.
        flags |= {"input_file": fed, "input_dir": fed, "output_dir": fetched}
        command = [program, "--cpu_affinity_policy=0", "--num_threads=1"]
        command += [f"--{key}={value}" for key, value in flags.items()]
        log = _execute([*command, *_port_flags("input", inputs), *_port_flags("output", net.output_info)])
        results = {}
        for port in net.output_info:
            path = fetched / file_name(port.name)
            if not path.is_file() or path.stat().st_size != 4 * math.prod(port.dims):
                raise Error(f"mace_run wrote no {port.name!r}: {log}")
            results[port.name] = np.fromfile(path, np.float32).reshape(tuple(port.dims))
    return [results[name] for name in outputs]


def _feed(port: Any, feeds: Mapping[str, Array]) -> Array:
    if port.name not in feeds:
        raise OptionError(f"MACE has no optional inputs, so {port.name!r} must be fed")
    array = np.asarray(feeds[port.name], np.float32)
    if array.shape != tuple(port.dims):
        shapes = f"{list(port.dims)}, not {list(array.shape)}"
        raise OptionError(f"the MACE model takes {port.name!r} as {shapes}; choose its shape with --input-shape")
    return array


def _port_flags(side: str, ports: Sequence[Any]) -> list[str]:
    shapes = (",".join(map(str, port.dims)) or "1" for port in ports)
    return [
        f"--{side}_node={','.join(port.name for port in ports)}",
        f"--{side}_shape={':'.join(shapes)}",
        f"--{side}_data_type={','.join('float32' for _ in ports)}",
        f"--{side}_data_format={','.join(mace.DataFormat(port.data_format).name for port in ports)}",
    ]


def _execute(command: Sequence[str]) -> str:
    """The program's first fatal message, or else its last line. It may exit with 0 after a failure."""
    try:
        done = subprocess.run(command, capture_output=True, timeout=_PATIENCE_SECONDS, check=False)
    except OSError as error:
        raise OptionError(f"cannot run MACE_RUN={command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise Error(f"mace_run did not finish in {_PATIENCE_SECONDS} seconds") from None
    lines = (done.stdout + done.stderr).decode(errors="replace").splitlines()
    log = next((line for line in lines if line.startswith("F ")), "".join(lines[-1:]))
    if done.returncode:
        raise Error(f"mace_run ended with status {done.returncode}: {log}")
    return log
