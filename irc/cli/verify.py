"""`irc verify`."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from irc import api
from irc.backends.base import find_backend
from irc.cli.files import read_inputs
from irc.cli.options import (
    check_options,
    common_options,
    pipeline_options,
    source_options,
    take_check_options,
    target_options,
)
from irc.cli.terminal import print_labelled, progress
from irc.ir import Error
from irc.report import Report
from irc.verification.child import UnavailableError
from irc.verification.comparison import Tolerance
from irc.verification.verdict import Verdict, verify


@click.command("verify")
@click.argument("model", type=Path)
@check_options
@target_options
@source_options
@pipeline_options
@click.option("--json", "as_json", is_flag=True, help="Print only a JSON report.")
@common_options
def command(model: Path, target: str, as_json: bool, **options: Any) -> None:
    """Compare a compilation with the source's framework.

    The model is compiled to a temporary folder and run on the target's own runtime. If an output differs, the exit
    status is 1, and the message names the stage and the first source node at fault.

    \b
    Examples:
      irc verify model.pb
      irc verify model.onnx --target tflite --input image=cat.npy
      irc verify model.onnx --plugin my_pass.py
    """
    checking = take_check_options(options)
    with tempfile.TemporaryDirectory() as folder:
        with progress() as show:
            show(f"compiling {model.name}")
            report = api.compile(model, target, Path(folder, f"model{find_backend(target).suffix}"), **options)
        check(model, report, options, {"target": target} if as_json else None, **checking)


def check(
    model: Path,
    report: Report,
    options: Mapping[str, Any],
    json_head: Mapping[str, Any] | None,
    given: Sequence[str],
    seed: int | None,
    rtol: float | None,
    atol: float | None,
) -> None:
    """Verify and print the verdict: as lines, or as the field `verification` of a JSON report."""
    arrays = read_inputs(given, [port.source_name for port in report.inputs])
    try:
        with progress() as show:
            verdict = verify(model, report, options, arrays, seed or 0, Tolerance(rtol, atol), show)
    except UnavailableError as error:
        raise UnavailableError(f"not verified: {error}") from error
    if json_head is None:
        print_labelled(_rows(verdict))
    else:
        click.echo(json.dumps({**json_head, "verification": verdict.to_json()}))
    if verdict.culprit:
        raise Error(f"the outputs differ; the difference arises in {verdict.culprit}\n{verdict.hint}".strip())


def _rows(verdict: Verdict) -> Iterator[tuple[str, str]]:
    yield "checked", f"the source on {verdict.oracle}, against the result on {verdict.runtime}"
    yield from (("fed", f"{name} {shape}") for name, shape in verdict.input_shapes.items())
    for name, difference in verdict.outputs.items():
        error = None if difference.max_error is None else f"max error {difference.max_error:.2g}"
        details = "; ".join(filter(None, (error, difference.problem)))
        yield "DIFFERS" if difference.problem else "ok", f"{name}: {details}"
