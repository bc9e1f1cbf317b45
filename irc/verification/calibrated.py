"""Checks a result of `--quantize` against its source.

No tolerance suits every int8 model. So the result runs on the samples that calibration held aside, and must come
about as close to the source as calibration said that it would.
"""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from irc import api, runtime
from irc.backends.base import find_backend
from irc.frontends.oracle import Feeds
from irc.inspection.findings import Progress
from irc.ir import ExecutionError
from irc.ir.state import pair_state
from irc.report import Report
from irc.transforms.calibration.fidelity import Noise
from irc.transforms.calibration.outcome import POOR_DB
from irc.transforms.calibration.runner import counted
from irc.transforms.calibration.samples import read_samples
from irc.transforms.calibration.spool import Spool
from irc.transforms.port_layout import set_port_layouts
from irc.verification.comparison import Difference, Tolerance
from irc.verification.inputs import fit_inputs, in_source_order
from irc.verification.locate import Culprit
from irc.verification.trial import Trial
from irc.verification.verdict import Verdict, source_outputs, verify

# Integer kernels round some ties the other way, which draws all later errors anew. So two runs of one model differ by
# chance: by the first figure, and by the second over the count of samples.
_MARGIN_DB, _MARGIN_DB_OF_ONE_SAMPLE = 3.0, 12.0
_AMPLE_DB = 30.0  # above this, one step of one output can decide the figure


def verify_calibrated(
    path: Path,
    report: Report,
    options: Mapping[str, Any],
    given: Mapping[str, Any],
    tolerance: Tolerance,
    progress: Progress,
) -> Verdict:
    """Like `verify`. Inputs that are `given` are tried as well, filled up from the first sample."""
    progress(f"reading {path.name}")
    with Trial(path, report, options, tolerance, progress) as trial:
        samples = _held_out(trial, report, options)
        first = next(iter(samples))
        shapes = {name: list(np.shape(data)) for name, data in first.items()}
        outputs, expected = _compare(trial, report, samples)
        verdict = Verdict(trial.oracle_title, trial.runtime_title, shapes, [], [], outputs, samples=len(samples))
        is_faulty = any(difference.problem for difference in outputs.values())
        imported = runtime.run(trial.module, first)
        is_suspect = is_faulty or any(trial.compare(imported[name], y).problem for name, y in expected.items())
        own = first | fit_inputs(trial.module, in_source_order(given, report.inputs))
        on_given = _compare(trial, report, Spool([own]))[0] if given and not is_faulty else {}
    if is_suspect and (in_float := _verify_in_float(path, report, options, first, progress)).culprit:
        return attrs.evolve(in_float, hint=f"It shows without --quantize too. {in_float.hint}".strip())
    if is_faulty:
        culprit = Culprit("backend", report.target) if tolerance.is_default else Culprit("pass", "quantize")
        return attrs.evolve(verdict, culprit=culprit)
    verdict = attrs.evolve(verdict, given_outputs=on_given)
    if not tolerance.is_default:
        is_within = not any(difference.problem for difference in on_given.values())
        return verdict if is_within else attrs.evolve(verdict, culprit=Culprit("pass", "quantize"))
    return attrs.evolve(verdict, doubt=_doubt(verdict))


def is_too_noisy(difference: Difference) -> bool:
    return difference.fidelity_db is not None and difference.fidelity_db < POOR_DB


def _doubt(verdict: Verdict) -> str:
    for name, difference in verdict.outputs.items():
        if is_too_noisy(difference):
            return f"int8 leaves {name!r} too noisy to tell a fault; keep layers in float with --min-fidelity"
    for name, difference in verdict.given_outputs.items():
        if difference.problem:
            return f"{name!r} is much noisier for the given inputs than for the samples; calibrate on more like them"
    return ""


def _held_out(trial: Trial, report: Report, options: Mapping[str, Any]) -> Spool:
    """As feeds of the source."""
    module = trial.module.clone()
    pair_state(module, options.get("state") or ())
    set_port_layouts(module, options.get("layout") or {})
    samples = read_samples(options["calibrate"], module).held_out
    return Spool(trial.module.defaults | in_source_order(feeds, report.inputs) for feeds in samples)


def _compare(trial: Trial, report: Report, samples: Spool) -> tuple[dict[str, Difference], dict[str, Any]]:
    """How each output differs over all samples, and the source's outputs for the first."""
    assert report.quantization
    with trial.keeping_child():
        expected = Spool(source_outputs(trial, feeds) for feeds in samples)
    first: dict[str, Any] = next(iter(expected))
    noises = {name: Noise() for name in first}
    differences: dict[str, list[Difference]] = {name: [] for name in first}
    running = counted(samples, f"running the result on {trial.runtime_title}, sample", trial.progress)
    with trial.keeping_child():
        for feeds, wanted in zip(running, expected, strict=True):
            try:
                results = trial.run_compiled(report, feeds)
            except ExecutionError as error:
                return dict.fromkeys(first, Difference(None, str(error))), first
            for name, data in wanted.items():
                differences[name].append(trial.compare(results[name], data, compiled=True))
                noises[name].add(*trial.aligned(results[name], data, compiled=True))
    promised = report.quantization.output_fidelity_db
    return {name: _judge(trial, differences[name], noises[name].db, promised[name]) for name in first}, first


def _judge(trial: Trial, differences: Sequence[Difference], db: float, promised_db: float) -> Difference:
    worst = max(differences, key=lambda difference: difference.severity)
    if not trial.tolerance.is_default:
        return attrs.evolve(worst, fidelity_db=db)
    least = min(promised_db - _MARGIN_DB - _MARGIN_DB_OF_ONE_SAMPLE / len(differences), _AMPLE_DB)
    problem = f"calibration measured {promised_db:.1f} dB" if db < least else None
    errors = [difference.max_error for difference in differences if difference.max_error is not None]
    return Difference(max(errors, default=None), problem, fidelity_db=db)


def _verify_in_float(
    path: Path, report: Report, options: Mapping[str, Any], feeds: Feeds, progress: Progress
) -> Verdict:
    """A fault of a frontend or of another pass shows far more sharply without the noise."""
    plain = {key: value for key, value in options.items() if key not in (*api.QUANTIZE_KEYS, "layout", "name_map")}
    with tempfile.TemporaryDirectory() as folder:
        progress("compiling without --quantize")
        out = Path(folder, f"model{find_backend(report.target).suffix}")
        in_float = api.compile(path, report.target, out, **plain).without_state()
        return verify(path, in_float, plain, feeds, progress=progress)
