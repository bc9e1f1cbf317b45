"""Checks a compiled model against its source."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from irc import api
from irc.frontends.oracle import Feeds, Probe
from irc.inspection.findings import Progress
from irc.ir import ExecutionError, Module, dims, ops
from irc.ir.errors import CompileWarning, UnavailableError
from irc.report import Report
from irc.verification.comparison import Difference, Tolerance
from irc.verification.inputs import fit_inputs, in_source_order
from irc.verification.locate import Culprit, Search
from irc.verification.made_up import InputChoice, input_choices
from irc.verification.sensitivity import nudged_outputs
from irc.verification.steps import rerounded_outputs
from irc.verification.trial import Trial

_LOSS = {"float16": 0.01, "int8": 0.05, "int4": 0.25}
_BFLOAT16_LOSS = 0.03  # a product errs by about 0.3%, and the errors of a hundred layers add up as their squares


@attrs.frozen
class Verdict:
    oracle: str
    runtime: str
    input_shapes: Mapping[str, list[int]]
    made_up: Sequence[str]
    """The inputs that were neither given nor have a default."""
    variants: Sequence[str]
    """What else was tried for the made-up inputs, such as "padding"."""
    outputs: Mapping[str, Difference]
    """The worst of each output over all that was tried."""
    culprit: Culprit | None = None
    """Where a difference arises that rounding does not explain."""
    hint: str = ""
    doubt: str = ""
    """Why nothing can be said, although no fault was found."""
    samples: int = 0
    """For `--quantize`: how many of those that calibration held aside were fed."""
    given_outputs: Mapping[str, Difference] = attrs.Factory(dict)
    """For `--quantize`: the outputs for the inputs that were given, apart from those for the samples."""

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.culprit is None and not self.doubt} | attrs.asdict(self)


def verify(
    path: Path,
    report: Report,
    options: Mapping[str, Any],
    given: Mapping[str, Any],
    seed: int = 0,
    tolerance: Tolerance = Tolerance(),  # noqa: B008  (frozen)
    progress: Progress = lambda _: None,
) -> Verdict:
    """Check what `irc.compile` made of `path` with `options`. Where that cannot be done, it raises an error."""
    compression = options.get("compress") or ""
    tolerance = attrs.evolve(tolerance, loss=_LOSS.get(compression, 0.0))
    if options.get("precision") == "bfloat16":
        tolerance = attrs.evolve(tolerance, loss=tolerance.loss + _BFLOAT16_LOSS)
    progress(f"reading {path.name}")
    with Trial(path, report, options, tolerance, progress) as trial:
        choice, feeds, expected = _reference(trial, report, in_source_order(given, report.inputs), seed)
        shapes = {name: list(np.shape(data[0] if isinstance(data, list) else data)) for name, data in feeds.items()}
        verdict = Verdict(trial.oracle_title, trial.runtime_title, shapes, choice.made_up, [], {})
        verdict = _check(trial, report, verdict, feeds, expected)
        agrees = not any(difference.problem for difference in verdict.outputs.values())
        is_void = all(map(_holds_no_number, expected.values()))
        for variant, feeds, expected in _variants(trial, report, choice) if agrees else ():
            verdict = _check(
                trial, report, attrs.evolve(verdict, variants=[*verdict.variants, variant]), feeds, expected
            )
            if verdict.culprit:
                return attrs.evolve(verdict, hint=f"It shows on inputs with {variant}. {verdict.hint}".strip())
    return verdict if verdict.culprit else attrs.evolve(verdict, doubt=_doubt(verdict, compression, is_void))


def _check(trial: Trial, report: Report, verdict: Verdict, feeds: Feeds, expected: Mapping[str, Any]) -> Verdict:
    """The verdict with one more set of inputs taken into account."""
    trial.progress(f"running the result on {trial.runtime_title}")
    nudged: Mapping[str, Sequence[Any]] = dict.fromkeys(expected, ())
    try:
        actual = trial.run_compiled(report, feeds)
    except ExecutionError as error:
        outputs = dict.fromkeys(expected, Difference(None, str(error)))
    else:
        outputs = {
            name: trial.compare(actual[name], data, compiled=True, output=name) for name, data in expected.items()
        }
        if any(difference.problem for difference in outputs.values()):
            if _draws_noise(trial.module):
                remedy = "--freeze the input that switches them off, which `irc inspect` looks for, or cut before them"
                raise UnavailableError(f"the outputs differ, but the model draws random numbers; {remedy}")
            nudged = nudged_outputs(trial, feeds)
            if trial.is_in_fixed_point:
                trial.progress("measuring how the rounding of integer kernels adds up")
                rerounded = rerounded_outputs(trial.module, feeds, expected)
                nudged = {name: [*nudged[name], *rerounded[name]] for name in expected}
            outputs = {
                name: trial.compare(actual[name], expected[name], nudged[name], compiled=True, output=name)
                for name in expected
            }
    for name, earlier in verdict.outputs.items():
        outputs[name] = max(earlier, outputs[name], key=lambda difference: difference.severity)
    verdict = attrs.evolve(verdict, outputs=outputs)
    if not any(difference.is_fault for difference in outputs.values()):
        return verdict
    rounds = any(isinstance(node.op, ops.Quantize | ops.DynamicQuantize) for node in trial.module.walk())
    hint = "The model quantises, so the last bit of a float can move a value by a whole step." if rounds else ""
    return attrs.evolve(verdict, culprit=Search(trial, feeds, expected, nudged).culprit(), hint=hint)


def _doubt(verdict: Verdict, compression: str, is_void: bool) -> str:
    if unsteady := [name for name, difference in verdict.outputs.items() if difference.problem]:
        if verdict.outputs[unsteady[0]].step:
            return (
                f"{unsteady[0]!r} differs, but no more than the rounding of integer kernels adds up to for these "
                "inputs. Give real ones with --input, or check earlier tensors with --outputs."
            )
        return (
            f"{unsteady[0]!r} differs, but it moves as much on {verdict.oracle} itself when the inputs change in their "
            "last bits, so the model is too ill-conditioned to tell. Give other inputs with --input, or check earlier "
            "tensors with --outputs."
        )
    if is_void:
        return "every output is empty or NaN for these inputs; give others with --input"
    # A row's small weights are rounded away beside a large one, and only real data tells whether they matter.
    is_lossy = any(output.is_lossy for output in verdict.outputs.values())
    if compression.startswith("int") and verdict.made_up and is_lossy:
        remedy = "give real ones with --input"
        return f"what {compression} weights cost depends on the data, and the inputs are made up; {remedy}"
    return ""


def _draws_noise(module: Module) -> bool:
    """A dropout whose rate is 0 draws numbers that have no effect."""
    if not any(isinstance(node.op, ops.Random) for node in module.walk()):
        return False
    quiet = api.optimize(module, passes="fold-constants, remove-no-ops, remove-dropout, prune")
    return any(isinstance(node.op, ops.Random) for node in quiet.walk())


def _reference(
    trial: Trial, report: Report, given: Mapping[str, Any], seed: int
) -> tuple[InputChoice, Feeds, dict[str, Any]]:
    """The first inputs on which the source runs, and its outputs. If signed floats give NaN, positive ones serve."""
    module, failures = trial.module, []
    for signed in input_choices(module, fit_inputs(module, given), seed, _fixed_sizes(module, report)):
        try:
            for choice in [signed, attrs.evolve(signed, positive=True)] if signed.made_up else [signed]:
                feeds = choice.feeds()
                expected = source_outputs(trial, feeds)
                if not (void := [name for name, data in expected.items() if _is_void(data)]):
                    return choice, feeds, expected
        except ExecutionError as error:
            failures.append(error)
            continue
        if not all(map(_holds_no_number, expected.values())):
            message = f"{void} are empty or hold NaN for these inputs, which proves little; give others with --input"
            warnings.warn(message, CompileWarning, stacklevel=1)
        return choice, feeds, expected
    raise UnavailableError(f"{failures[0]}\nIf the inputs are at fault, give real ones with --input.")


def _variants(trial: Trial, report: Report, choice: InputChoice) -> Iterator[tuple[str, Feeds, dict[str, Any]]]:
    """Made-up inputs of the kinds that plain noise lacks, with the source's outputs, where the source takes them."""
    dtypes = {port.source_name: port.dtype for port in report.inputs}
    for variant, feeds in (("padding", choice.padded()), ("large integers", choice.large(dtypes))):
        if feeds is not None:
            try:
                expected = source_outputs(trial, feeds)
            except ExecutionError:
                continue
            yield variant, feeds, expected


def _fixed_sizes(module: Module, report: Report) -> dict[str, int]:
    """The dynamic sizes that the target has made static."""
    fixed = {}
    for port in report.inputs:
        sizes = module.inputs[port.source_name].type.shape or ()
        for axis, written in zip(port.source_axes or range(len(sizes)), port.shape or (), strict=False):
            if (symbol := dims.symbol_name(sizes[axis])) and isinstance(written, int):
                fixed[symbol] = written
    return fixed


def source_outputs(trial: Trial, feeds: Mapping[str, Any]) -> dict[str, Any]:
    trial.progress(f"running the source on {trial.oracle_title}")
    names = trial.module.output_names
    found = trial.ask_oracle(feeds, list(map(Probe, names)))
    if absent := [name for name in names if Probe(name) not in found]:
        raise UnavailableError(f"{trial.oracle_title} cannot give {absent[0]!r}; choose others with --outputs")
    return {name: found[Probe(name)] for name in names}


def _is_void(data: Any) -> bool:
    return not isinstance(data, list) and (not np.size(data) or bool(np.any(data != data)))


def _holds_no_number(data: Any) -> bool:
    return not isinstance(data, list) and bool(np.all(data != data))
