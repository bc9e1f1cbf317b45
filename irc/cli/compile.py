"""`irc compile`."""

from __future__ import annotations

import json
import keyword
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from irc import api
from irc.backends.base import find_backend
from irc.cli.files import input_files
from irc.cli.options import (
    check_options,
    common_options,
    pipeline_options,
    source_options,
    take_check_options,
    target_options,
    trace_options,
)
from irc.cli.terminal import print_labelled, progress
from irc.cli.tracing import traced
from irc.cli.verify import check
from irc.destinations import protecting
from irc.inspection.units import amount
from irc.report import Port, Report

_CALLS = {
    "onnx": "onnxruntime.InferenceSession({out}).run(None, {feeds})",
    "graphdef": "tf.import_graph_def(tf.compat.v1.GraphDef.FromString(open({out}, 'rb').read()), name='')",
    "tflite": "ai_edge_litert.interpreter.Interpreter({out}).get_signature_runner()(**{feeds})",
    "mnn": "MNN.nn.load_module_from_file({out}, {inputs}, {outputs}).forward([...])",
}


@click.command("compile")
@click.argument("model", type=Path)
@click.option(
    "-o", "--out", type=Path, metavar="PATH", help="Where to write. Default: after the model, in this folder."
)
@target_options
@click.option("--name-map", type=Path, metavar="FILE", help="With --obfuscate: write what each new name stands for.")
@source_options
@pipeline_options
@trace_options
@click.option("--verify", is_flag=True, help="Check the result against the source's framework, as `irc verify` does.")
@check_options
@click.option("--json", "as_json", is_flag=True, help="Print only a JSON report.")
@common_options
def command(
    model: Path,
    target: str,
    out: Path | None,
    as_json: bool,
    print_pipeline: bool,
    print_after: list[str] | None,
    time_passes: bool,
    verify: bool,
    **options: Any,
) -> None:
    """Import, optimise and write a model.

    \b
    Examples:
      irc compile model.pb
      irc compile model.pb --target onnx --outputs logits --input-shape x=batch,224,224,3
      irc compile deploy.prototxt --target tflite --compress float16 --verify
    """
    checking = take_check_options(options)
    if not verify and any(value not in (None, ()) for value in checking.values()):
        raise click.UsageError("--input, --seed, --rtol and --atol need --verify; to cut the graph, use --inputs")
    backend = find_backend(target, level=options["level"], opset=options["opset"], native=options["native"])
    steps = api.plan(backend, options["level"], options["passes"], options["disable"])
    with traced(steps, print_pipeline, print_after, time_passes) as observers, progress(not print_after) as show:
        show(f"reading {model.name}")
        observers.append(lambda run: show(f"compiling, after {run.pass_.name}"))
        with protecting(input_files(checking["given"])):
            report = api.compile(model, target, out, observers=observers, **options)
    if not as_json:
        print_labelled(summary(report))
    if verify:
        check(model, report, options, report.to_json() if as_json else None, **checking)
    elif as_json:
        click.echo(json.dumps(report.to_json()))


def summary(report: Report) -> Iterator[tuple[str, str]]:
    for label, ports in (("input", report.inputs), ("output", report.outputs)):
        for port in ports:
            yield label, str(port) + _changes(port)
    yield "ops", f"{report.ops_before} -> {report.ops_after}"
    before, after = report.weight_bytes_before, report.weight_bytes_after
    saved = f" ({amount(before - after, 'B')} or {1 - after / before:.0%} saved)" if after < 0.99 * before else ""
    yield "weights", f"{amount(before, 'B')} -> {amount(after, 'B')}{saved}"
    yield "wrote", str(report.out)
    if report.defaults_file:
        names = ", ".join(report.must_feed)
        yield "defaults", f"{report.target} cannot hold them, so feed {names} from {report.defaults_file}"
    if call := _call(report, [port.name for port in report.inputs]):
        yield "call", call


def _changes(port: Port) -> str:
    former = [port.source_name] if port.name != port.source_name else []
    former += [port.source_dtype] if port.source_dtype else []
    return f"  (was {', '.join(former)})" if former else ""


def _call(report: Report, inputs: Sequence[str]) -> str:
    """A line of Python that runs the result."""
    out, feeds = report.out, "{" + ", ".join(f"{name!r}: ..." for name in inputs) + "}"
    if report.target != "numpy":
        outputs = [port.name for port in report.outputs]
        return _CALLS.get(report.target, "").format(out=repr(str(out)), feeds=feeds, inputs=inputs, outputs=outputs)
    if str(out).isidentifier() and not keyword.iskeyword(str(out)):
        return f"import {out}; outputs = {out}.run({feeds})"
    return f"import irc; outputs = irc.load_package({str(out)!r}).run({feeds})"
