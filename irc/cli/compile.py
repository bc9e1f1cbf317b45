"""`irc compile`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import click

from irc import api
from irc.backends.base import backend_class, find_backend
from irc.cli.files import input_files
from irc.cli.flags import TargetCommand
from irc.cli.options import (
    check_options,
    common_options,
    pipeline_options,
    quantize_options,
    source_options,
    take_check_options,
    target_options,
    trace_options,
)
from irc.cli.quantization import float_rows, quantization_rows
from irc.cli.terminal import print_labelled, progress
from irc.cli.tracing import traced
from irc.cli.verify import check
from irc.destinations import protecting
from irc.inspection.units import amount
from irc.report import Port, Report

_STATES_SHOWN = 4  # a decoder has dozens, all alike


@click.command("compile", cls=TargetCommand)
@click.argument("model", type=Path)
@click.option(
    "-o", "--out", type=Path, metavar="PATH", help="Where to write. Default: after the model, in this folder."
)
@target_options
@quantize_options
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
    fields = options.keys() & attrs.fields_dict(backend_class(target)).keys()
    backend = find_backend(target, **{key: options[key] for key in fields})
    calibration = api.calibration_pass(backend, *(options[key] for key in api.QUANTIZE_KEYS))
    steps = api.build_pipeline(
        backend, options["level"], options["passes"], options["disable"], options["compress"], calibration
    )
    with (
        traced(steps, print_pipeline, print_after, time_passes) as observers,
        progress(not print_after, logged=bool(calibration)) as show,
    ):
        show(f"reading {model.name}")
        observers.append(lambda run: show(f"compiling, after {run.pass_.name}"))
        with protecting(input_files(checking["given"])):
            report = api.compile(model, target, out, observers=observers, progress=show, **options)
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
    for pair in report.state[:_STATES_SHOWN]:
        yield "state", f"{pair.input}, from {pair.output.name}"
    if len(report.state) > _STATES_SHOWN:
        yield "state", f"and {len(report.state) - _STATES_SHOWN} more"
    yield "ops", f"{report.ops_before} -> {report.ops_after}"
    before, after = report.weight_bytes_before, report.weight_bytes_after
    saved = f" ({amount(before - after, 'B')} or {1 - after / before:.0%} saved)" if after < 0.99 * before else ""
    yield "weights", f"{amount(before, 'B')} -> {amount(after, 'B')}{saved}"
    if report.quantization:
        yield from quantization_rows(report.quantization)
    yield from float_rows(report.float_ops)
    yield "wrote", str(report.out)
    if report.defaults_file:
        names = ", ".join(report.must_feed)
        yield "defaults", f"{report.target} cannot hold them, so feed {names} from {report.defaults_file}"
    inputs, outputs = ([port.name for port in ports] for ports in (report.inputs, report.outputs))
    backend = find_backend(report.target)
    if call := (backend.stateful_usage if report.state else backend.usage)(report.out, inputs, outputs):
        yield "call", call


def _changes(port: Port) -> str:
    former = [port.source_name] if port.name != port.source_name else []
    former += [port.source_dtype] if port.source_dtype else []
    former += ["nchw" if port.source_axes[-1] == 1 else "nhwc"] if port.source_axes else []
    grid = "" if port.scale is None else f"; scale {port.scale:.9g}, zero point {port.zero_point}"
    return f"  (was {', '.join(former)}{grid})" if former else ""
