"""`irc run`."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import click
import numpy as np

from irc import api
from irc.backends.base import DEFAULT_TARGET, Backend, find_backend, target_names
from irc.backends.runtime import Session
from irc.backends.staging import real_path
from irc.cli.files import input_files, read_inputs
from irc.cli.flags import SourceCommand
from irc.cli.options import common_options, input_option, pipeline_options, source_options
from irc.cli.terminal import print_labelled, progress
from irc.cli.timings import print_profile
from irc.destinations import check_file, writing
from irc.formats.npz import write_arrays
from irc.formats.wire import files_read
from irc.frontends.oracle import Feeds
from irc.ir import ExecutionError, Module, OptionError
from irc.plugins import named_plugins
from irc.verification.child import Child
from irc.verification.inputs import fit_inputs
from irc.verification.made_up import input_choices


@click.command("run", cls=SourceCommand)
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
    """Run a source model, a generated package or C folder, or a TFLite or MNN file.

    A source model is compiled for the numpy target first.

    \b
    Examples:
      irc run model.onnx --input image=cat.npy -o scores.npz
      irc run model_numpy --input batch.npz
      irc run model.pb --seed 0 --profile
    """
    out = out or Path(f"{real_path(model).stem}_outputs.npz")
    backend = next((backend for backend in map(find_backend, target_names()) if backend.recognizes(model)), None)
    parts = [part for part in model.glob("*") if part.suffix != out.suffix] if backend else []
    sources = [model, *input_files(given), *parts]
    check_file(out, sources)
    if backend and any(value for key, value in options.items() if key != "level"):
        raise OptionError(f"{model} is compiled already; give the flags that shape a model to `irc compile`")
    with progress() as show, contextlib.ExitStack() as stack, files_read() as read:
        compiled = model
        if not backend:
            show(f"compiling {model.name}")
            backend, folder = find_backend(DEFAULT_TARGET), stack.enter_context(tempfile.TemporaryDirectory())
            compiled = api.compile(model, out=Path(folder, "model"), **options).out
        runtime = backend.runtime
        assert runtime  # a backend that recognizes files runs them
        if not runtime.tells_shapes and (profiling or seed is not None):
            raise OptionError("--profile and --seed need a source model or a numpy package")
        show(f"running on {runtime.title}")
        if runtime.may_crash:
            session: Session = _InChild(compiled, backend, stack.enter_context(Child(runtime.title, runtime.extra)))
        else:
            session = runtime.open(compiled)
        feeds, made_up, outputs = run_session(session, given, seed, runtime.tells_shapes)
        timings = session.profile(feeds) if profiling else None
    rows = [("made up", f"{name}: {_describe(feeds[name])}") for name in made_up]
    with writing(out, [*sources, *read]) as draft:
        write_arrays(outputs, draft)
    if timings is not None:
        print_profile(timings)
    rows += [("output", f"{name}: {_describe(data)}") for name, data in outputs.items()]
    print_labelled([*rows, ("wrote", str(out))])


@attrs.define
class _InChild(Session):
    backend: Backend
    child: Child

    def run(self, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
        return dict(self._call("run_compiled", feeds, outputs))

    def signature(self) -> Module:
        module: Module = self._call("signature")
        return module

    def _call(self, name: str, *arguments: Any) -> Any:
        function = f"irc.verification.remote:{name}"
        return self.child.call(function, named_plugins(), self.backend.name, self.path, *arguments)


def run_session(
    session: Session, given: Sequence[str], seed: int | None, has_shapes: bool
) -> tuple[Feeds, list[str], Mapping[str, Any]]:
    """The feeds, the names of the made-up ones, and the outputs. Made-up inputs are varied until the model runs."""
    signature, failures = session.signature(), []
    feeds: Feeds = _given_feeds(signature, given, may_lack=seed is not None)
    if not has_shapes:
        return feeds, [], session.run(feeds, [])
    for choice in input_choices(signature, feeds, seed or 0, {}):
        feeds = choice.feeds()
        try:
            return feeds, choice.made_up, session.run(feeds, [])
        except ExecutionError as error:
            failures.append(error)
    remedy = f"\nIf the made-up {choice.made_up} are at fault, give them with --input." if choice.made_up else ""
    raise ExecutionError(f"the model cannot run on these inputs: {failures[0]}{remedy}") from failures[0]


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
