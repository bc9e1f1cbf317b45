"""Checks a compiled model against its source."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from irc import api
from irc.inspection.findings import Progress
from irc.ir import ExecutionError, Module, dims, ops
from irc.ir.errors import CompileWarning
from irc.report import Report
from irc.verification.child import UnavailableError
from irc.verification.comparison import Difference, Tolerance
from irc.verification.inputs import candidate_sizes, complete, fit_inputs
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
        feeds, expected = _reference(trial, report, given, seed)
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
        if ops.Random in kinds and _draws_noise(trial.module):
            remedy = "--freeze the input that switches them off, which `irc inspect` looks for, or cut before them"
            raise UnavailableError(f"the outputs differ, but the model draws random numbers; {remedy}")
        progress("locating the difference")
        rounds = kinds & {ops.Quantize, ops.DynamicQuantize}
        hint = "The model quantises, so the last bit of a float can move a value by a whole step." if rounds else ""
        return attrs.evolve(verdict, culprit=Search(trial, feeds, expected).culprit(), hint=hint)


def _draws_noise(module: Module) -> bool:
    """A dropout whose rate is 0 draws numbers that have no effect."""
    quiet = api.optimize(module, passes="fold-constants, remove-no-ops, remove-dropout, prune")
    return any(isinstance(node.op, ops.Random) for node in quiet.walk())


def _reference(
    trial: Trial, report: Report, given: Mapping[str, Any], seed: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The first inputs on which the source runs, and its outputs. If signed floats give NaN, positive ones serve."""
    module, given, failures = trial.module, fit_inputs(trial.module, given), []
    for sizes in candidate_sizes(module, given, _fixed_sizes(module, report)):
        try:
            for positive in (False, True):
                feeds = complete(module, given, sizes, seed, positive)
                expected = _outputs(trial, feeds)
                if not (void := [name for name, data in expected.items() if _is_void(data)]):
                    return feeds, expected
        except ExecutionError as error:
            failures.append(error)
            continue
        message = f"{void} are empty or hold NaN for these inputs, which proves little; give others with --input"
        warnings.warn(message, CompileWarning, stacklevel=1)
        return feeds, expected
    raise UnavailableError(f"{failures[0]}\nIf the inputs are at fault, give real ones with --input.")


def _fixed_sizes(module: Module, report: Report) -> dict[str, int]:
    """The dynamic sizes that the target has made static."""
    return {
        symbol: written
        for port in report.inputs
        for size, written in zip(module.inputs[port.source_name].type.shape or (), port.shape or (), strict=False)
        if (symbol := dims.symbol_name(size)) and isinstance(written, int)
    }


def _outputs(trial: Trial, feeds: Mapping[str, Any]) -> dict[str, Any]:
    names = trial.module.output_names
    found = trial.ask_oracle(feeds, list(map(Tap, names)))
    if absent := [name for name in names if Tap(name) not in found]:
        raise UnavailableError(f"{trial.oracle_title} cannot give {absent[0]!r}; choose others with --outputs")
    return {name: found[Tap(name)] for name in names}


def _is_void(data: Any) -> bool:
    return not isinstance(data, list) and (not np.size(data) or bool(np.any(data != data)))
