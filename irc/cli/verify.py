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
from irc.cli.flags import TargetCommand
from irc.cli.options import (
    check_options,
    common_options,
    pipeline_options,
    quantize_options,
    source_options,
    take_check_options,
    target_options,
)
from irc.cli.terminal import print_labelled, progress
from irc.ir import Error
from irc.ir.errors import UnavailableError
from irc.report import Report
from irc.verification.calibrated import is_too_noisy, verify_calibrated
from irc.verification.comparison import Difference, Tolerance
from irc.verification.verdict import Verdict, verify


@click.command("verify", cls=TargetCommand)
@click.argument("model", type=Path)
@check_options
@target_options
@quantize_options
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
            out = Path(folder, f"model{find_backend(target).suffix}")
            report = api.compile(model, target, out, progress=show, **options)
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
    report = report.without_state()  # a session loads the state that it is fed, and gives it back
    arrays = read_inputs(given, [port.source_name for port in report.inputs])
    try:
        with progress(logged=True) as show:
            if report.quantization:
                verdict = verify_calibrated(model, report, options, arrays, Tolerance(rtol, atol), show)
            else:
                verdict = verify(model, report, options, arrays, seed or 0, Tolerance(rtol, atol), show)
    except UnavailableError as error:
        raise UnavailableError(f"not verified: {error}") from error
    if json_head is None:
        print_labelled(_rows(verdict))
    else:
        click.echo(json.dumps({**json_head, "verification": verdict.to_json()}))
    if verdict.culprit:
        raise Error(f"the outputs differ; the difference arises in {verdict.culprit}\n{verdict.hint}".strip())
    if verdict.doubt:
        raise UnavailableError(f"not verified: {verdict.doubt}")


def _rows(verdict: Verdict) -> Iterator[tuple[str, str]]:
    yield "checked", f"the source on {verdict.oracle}, against the result on {verdict.runtime}"
    held_out = f", from the {verdict.samples} samples held aside" if verdict.samples else ""
    for name, shape in verdict.input_shapes.items():
        yield "fed", f"{name} {shape}{held_out}" + ", made up" * (name in verdict.made_up)
    if verdict.variants:
        yield "also", f"made-up inputs with {' and with '.join(verdict.variants)}"
    for name, difference in verdict.outputs.items():
        is_unsure = difference.problem or (verdict.doubt and (difference.is_lossy or is_too_noisy(difference)))
        label = "DIFFERS" if difference.is_fault else "unsure" if is_unsure else "ok"
        yield label, f"{name}: {'; '.join(_findings(difference))}"
    for name, difference in verdict.given_outputs.items():
        label = "ok" if not difference.problem else "DIFFERS" if verdict.culprit else "unsure"
        yield label, f"{name}, for the given inputs: {'; '.join(_findings(difference))}"


def _findings(difference: Difference) -> Iterator[str]:
    if difference.fidelity_db is not None:
        yield f"fidelity {difference.fidelity_db:.1f} dB"
    if difference.max_error is not None:
        yield f"max error {_amount(difference.max_error, difference.step)}"
    if difference.relative_error is not None:
        yield f"relative error {difference.relative_error:.2%}"
    if difference.changed:
        answers = "elements" if difference.relative_error is None else "top-1 answers"
        yield f"{difference.changed[0]} of {difference.changed[1]} {answers} changed"
    if difference.problem:
        yield difference.problem
    if difference.noise is not None:
        yield f"the source's own rounding moves it by {_amount(difference.noise, difference.step)}"


def _amount(error: float, step: float | None) -> str:
    if not step:
        return f"{error:.2g}"
    steps = round(error / step)
    return f"{steps} step{'s' * (steps != 1)}"
