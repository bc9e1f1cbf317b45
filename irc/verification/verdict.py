"""Checks a compiled model against its source."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from irc.inspection.findings import Progress
from irc.ir import ExecutionError, ops
from irc.ir.errors import CompileWarning
from irc.report import Report
from irc.verification.child import UnavailableError
from irc.verification.comparison import Difference, Tolerance
from irc.verification.inputs import candidate_inputs
from irc.verification.locate import Culprit, Search
from irc.verification.oracles import Tap
from irc.verification.trial import Trial

# MNN's kernels approximate, and compression rounds the weights.
_LOSSY = {"mnn": 2e-3, "float16": 1e-2, "int8": 1e-1}


@attrs.frozen
class Verdict:
    oracle: str
    runtime: str
    input_shapes: Mapping[str, list[int]]
    outputs: Mapping[str, Difference]
    culprit: Culprit | None
    """None if all outputs agree."""
    hint: str = ""

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.culprit is None} | attrs.asdict(self)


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
    lossiness = max(_LOSSY.get(key, 0.0) for key in (report.target, options.get("compress") or ""))
    with Trial(path, report.target, options, attrs.evolve(tolerance, least_rtol=lossiness)) as trial:
        progress(f"running the source on {trial.oracle_title}")
        feeds, expected = _reference(trial, given, seed)
        progress(f"running the result on {trial.runtime_title}")
        try:
            actual = trial.run_compiled(report, feeds)
            outputs = {name: trial.compare(actual[name], data, compiled=True) for name, data in expected.items()}
        except ExecutionError as error:
            outputs = dict.fromkeys(expected, Difference(None, str(error)))
        shapes = {name: list(np.shape(data[0] if isinstance(data, list) else data)) for name, data in feeds.items()}
        verdict = Verdict(trial.oracle_title, trial.runtime_title, shapes, outputs, None)
        if not any(difference.problem for difference in outputs.values()):
            return verdict
        kinds = {type(node.op) for node in trial.module.walk()}
        if ops.Random in kinds:
            remedy = "--freeze the input that switches them off, or cut before them with --outputs"
            raise UnavailableError(f"the outputs differ, but the model draws random numbers; {remedy}")
        progress("locating the difference")
        rounds = kinds & {ops.Quantize, ops.DynamicQuantize}
        hint = "The model quantises, so the last bit of a float can move a value by a whole step." if rounds else ""
        return attrs.evolve(verdict, culprit=Search(trial, feeds, expected).culprit(), hint=hint)


def _reference(trial: Trial, given: Mapping[str, Any], seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The first inputs for which the source gives numbers, and its outputs."""
    names, failure, fallback = trial.module.output_names, None, None
    for feeds in candidate_inputs(trial.module, given, seed):
        try:
            found = trial.ask_oracle(feeds, list(map(Tap, names)))
        except ExecutionError as error:
            failure = failure or error
            continue
        if absent := [name for name in names if Tap(name) not in found]:
            raise UnavailableError(f"{trial.oracle_title} cannot give {absent[0]!r}; choose others with --outputs")
        expected = {name: found[Tap(name)] for name in names}
        if not any(map(_is_void, expected.values())):
            return feeds, expected
        fallback = fallback or (feeds, expected)
    if fallback is None:
        raise UnavailableError(f"{failure}\nIf the inputs are at fault, give real ones with --input.")
    void = [name for name, data in fallback[1].items() if _is_void(data)]
    message = f"{void} are empty or hold NaN for these inputs, which proves little; give others with --input"
    warnings.warn(message, CompileWarning, stacklevel=1)
    return fallback


def _is_void(data: Any) -> bool:
    return not isinstance(data, list) and (not np.size(data) or bool(np.any(data != data)))
