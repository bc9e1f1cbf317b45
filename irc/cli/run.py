"""`irc run`."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import click
import numpy as np

from irc import api
from irc.backends.staging import real_path
from irc.cli.files import input_files, read_inputs
from irc.cli.options import common_options, input_option, pipeline_options, source_options
from irc.cli.terminal import print_labelled, progress
from irc.cli.timings import print_profile
from irc.destinations import check_file, writing
from irc.formats.npz import write_arrays
from irc.formats.wire import files_read
from irc.ir import DType, ExecutionError, Module, OptionError, SequenceType, TensorType, dims
from irc.packages import load_package
from irc.verification.child import Child
from irc.verification.inputs import fit_inputs
from irc.verification.made_up import recipes
from irc.verification.oracles import Feeds
from irc.verification.profiling import profile
from irc.verification.runtimes import RUNTIMES


@click.command("run")
@click.argument("model", type=Path)
@input_option
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Make up the inputs that are not given.")
@click.option("-o", "--out", type=Path, metavar="FILE", help="The .npz file to write. Default: after the model.")
@click.option("--profile", "profiling", is_flag=True, help="Show the time of each op, with its source nodes.")
@source_options
@pipeline_options
@common_options
def command(
    model: Path, given: Sequence[str], seed: int | None, out: Path | None, profiling: bool, **options: Any
) -> None:
    """Run a source model, a generated package, or a TFLite or MNN file.

    A source model is compiled for the numpy target first.

    \b
    Examples:
      irc run model.onnx --input image=cat.npy -o scores.npz
      irc run model_numpy --input batch.npz
      irc run model.pb --seed 0 --profile
    """
    out = out or Path(f"{real_path(model).stem}_outputs.npz")
    target, timings = _compiled_for(model), None
    sources = [model, *input_files(given), *([*model.glob("*.py"), *model.glob("weights.*")] if target else [])]
    check_file(out, sources)
    rows: list[tuple[str, str]] = []
    if target and any(value for key, value in options.items() if key != "level"):
        raise OptionError(f"{model} is compiled already; give the flags that shape a model to `irc compile`")
    with progress() as show, tempfile.TemporaryDirectory() as folder, files_read() as read:
        if target in ("tflite", "mnn"):
            if profiling or seed is not None:
                raise OptionError("--profile and --seed need a source model or a numpy package")
            show(f"running on {RUNTIMES[target]}")
            outputs = _run_on_runtime(target, model, given)
        else:
            show(f"compiling {model.name}")
            package = load_package(model if target else api.compile(model, out=Path(folder, "model"), **options).out)
            show("running")
            feeds, made_up, outputs = _run_package(package, given, seed)
            timings = profile(package, feeds) if profiling else None
            rows += [("made up", f"{name}: {_describe(feeds[name])}") for name in made_up]
    with writing(out, [*sources, *read]) as draft:
        write_arrays(outputs, draft)
    if timings is not None:
        print_profile(timings)
    rows += [("output", f"{name}: {_describe(data)}") for name, data in outputs.items()]
    print_labelled([*rows, ("wrote", str(out))])


def _compiled_for(model: Path) -> str | None:
    """The target of a result that is no source model too."""
    # Any two of a package's files tell it, so that one that lacks a file is reported as such.
    if sum(os.path.isfile(model / name) for name in ("graph.py", "kernels.py", "weights.json", "weights.bin")) > 1:
        return "numpy"
    if not os.path.isfile(model):
        return None
    with model.open("rb") as file:
        return "tflite" if file.read(8)[4:] == b"TFL3" else "mnn" if model.suffix.lower() == ".mnn" else None


def _run_package(
    package: ModuleType, given: Sequence[str], seed: int | None
) -> tuple[Feeds, list[str], Mapping[str, Any]]:
    """The feeds, the names of the made-up ones, and the outputs. Made-up inputs are varied until the model runs."""
    signature, failures = _signature(package.Model), []
    for recipe in recipes(signature, _given_feeds(signature, given, may_lack=seed is not None), seed or 0, {}):
        feeds = recipe.feeds()
        try:
            return feeds, recipe.made_up, package.run(feeds)
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            failures.append(error)
    remedy = f"\nIf the made-up {recipe.made_up} are at fault, give them with --input." if recipe.made_up else ""
    raise ExecutionError(f"the model cannot run on these inputs: {failures[0]}{remedy}") from failures[0]


def _run_on_runtime(target: str, model: Path, given: Sequence[str]) -> Mapping[str, Any]:
    with Child(RUNTIMES[target]) as child:
        dtypes = child.call(f"irc.verification.runtimes.{target}:inputs", model)
        signature = Module()
        for name, dtype in dtypes.items():
            signature.add_input(name, TensorType(DType(dtype), ()))
        feeds = _given_feeds(signature, given)
        return dict(child.call(f"irc.verification.runtimes.{target}:run", model, feeds, []))


def _signature(model_class: Any) -> Module:
    """A module with a package's inputs and nothing else."""
    module = Module(defaults=dict(model_class._defaults))
    for name, (dtype, shape) in model_class.inputs.items():
        kind = SequenceType if name in model_class._sequences else TensorType
        sizes = shape and [dims.symbol(size) if isinstance(size, str) else size for size in shape]
        module.add_input(name, kind(DType(dtype), sizes))
    return module


def _given_feeds(signature: Module, given: Sequence[str], may_lack: bool = False) -> dict[str, Any]:
    needed = [name for name in signature.input_names if name not in signature.defaults]
    feeds = fit_inputs(signature, read_inputs(given, needed))
    if not may_lack and (missing := [name for name in needed if name not in feeds]):
        raise OptionError(
            f"no data for {missing}; give it as in --input {missing[0]}=FILE.npy, or make it up with --seed 0"
        )
    return feeds


def _describe(data: Any) -> str:
    if isinstance(data, list):
        return f"a sequence of {len(data)} tensors"
    span = f", from {np.min(data):.4g} to {np.max(data):.4g}" if data.size and data.dtype.kind in "iuf" else ""
    return f"{data.dtype}{list(data.shape)}{span}"
