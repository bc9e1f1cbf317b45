"""`irc compile`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from irc import api
from irc.backends.base import find_backend, target_names
from irc.cli.options import common_options, pipeline_options, source_options, trace_options
from irc.cli.tracing import traced
from irc.report import Report


@click.command("compile")
@click.argument("model", type=Path)
@click.option("--target", default="numpy", metavar="TARGET", help=f"{', '.join(target_names())}. Default: numpy.")
@click.option(
    "-o", "--out", type=Path, metavar="PATH", help="Where to write. Default: after the model, in this folder."
)
@click.option("--opset", type=int, metavar="N", help="The opset of the onnx target.")
@click.option("--obfuscate", is_flag=True, default=None, help="Replace every internal name.")
@click.option("--name-map", type=Path, metavar="FILE", help="With --obfuscate: write what each new name stands for.")
@click.option("--compress", type=click.Choice(["float16", "int8"]), help="Store the weights smaller.")
@source_options
@pipeline_options
@trace_options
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
    **options: Any,
) -> None:
    """Import, optimise and write a model.

    \b
    Examples:
      irc compile model.pb
      irc compile model.pb --target onnx --outputs logits --input-shape x=batch,224,224,3
    """
    backend = find_backend(target, level=options["level"], opset=options["opset"])
    steps = api.plan(backend, options["level"], options["passes"], options["disable"])
    with traced(steps, print_pipeline, print_after, time_passes) as observers:
        report = api.compile(model, target, out, observers=observers, **options)
    click.echo(json.dumps(report.to_json()) if as_json else _summary(report))


def _summary(report: Report) -> str:
    lines = [f"input   {port}" for port in report.inputs] + [f"output  {port}" for port in report.outputs]
    return "\n".join([*lines, f"ops     {report.ops_before} -> {report.ops_after}", f"wrote   {report.out}"])
