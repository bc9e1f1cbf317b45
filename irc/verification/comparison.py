"""Says whether two results agree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from irc.ir import Array

# About a thousand float32 roundings: room for sums in another order through a deep model, but not for a wrong formula.
_DEFAULT_RTOL = 1e-4
# About ten float16 roundings.
_HALF_RTOL = 1e-2
# A few nudged runs only sample the source's rounding, so an error may be this many times what they show.
_NOISE_MARGIN = 4
# Rounding that moves an output by more than this share of its spread could hide a real fault.
_MAX_NOISE = 1e-2
_MAX_NOISE_STEPS = 8  # likewise for a quantised output, of whose range this is 3%
_FEW = 16  # the spread of fewer numbers is a matter of chance
# A magnitude over this many times the median is an outlier, and does not widen the tolerance.
_OUTLIER_RATIO = 10


@attrs.frozen
class Tolerance:
    """Floats agree within `atol + rtol * |expected|`. All else must be equal.

    Without an `atol`, it is `rtol` times the scale of the expected tensor.
    """

    rtol: float | None = None
    atol: float | None = None
    least_rtol: float = 0.0
    """What the default rises to for a target that approximates."""
    loss: float = 0.0
    """For a lossy compilation, the relative error and the share of changed answers that a whole output may have."""
    step: float = 0.0
    """For an output that integer kernels compute, one quantisation step, by which it may differ by default."""

    @property
    def is_default(self) -> bool:
        return self.rtol is None and self.atol is None

    def allowed(self, expected: Array) -> Array:
        default = _HALF_RTOL if expected.dtype == np.float16 else _DEFAULT_RTOL
        rtol = max(default, self.least_rtol, 0 if self.is_default else self.loss) if self.rtol is None else self.rtol
        magnitudes: Array = np.where(np.isfinite(expected), np.abs(_widened(expected)), 0)
        rounding = self.step if self.is_default else 0
        return rounding + rtol * magnitudes + (rtol * _scale(magnitudes) if self.atol is None else self.atol)


@attrs.frozen
class Difference:
    """How far a result lies from the expected one."""

    max_error: float | None
    """The largest absolute error among finite numbers. None if the shapes or dtypes differ."""
    problem: str | None = None
    """None if they agree."""
    relative_error: float | None = None
    """Of a lossy result: the root mean square of the errors, over the spread of the expected values."""
    changed: tuple[int, int] | None = None
    """Of a lossy result: how many answers changed, and of how many. An answer is a row's top class, or an integer."""
    noise: float | None = None
    """If the source's own rounding explains the errors, how far that moves this output."""
    step: float | None = None
    """Of a quantised output: its scale."""
    fidelity_db: float | None = None
    """Of a calibrated result: the signal-to-noise ratio."""

    @property
    def severity(self) -> tuple[bool, bool, float]:
        return bool(self.problem), self.noise is None and bool(self.problem), self.max_error or 0

    @property
    def is_fault(self) -> bool:
        """Whether they disagree by more than rounding explains."""
        return self.problem is not None and self.noise is None

    @property
    def is_lossy(self) -> bool:
        return self.relative_error is not None or self.changed is not None


def compare(actual: Any, expected: Any, tolerance: Tolerance, nudged: Sequence[Any] = ()) -> Difference:
    """`nudged` are the source's results for inputs that differ in their last bits."""
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            return Difference(None, f"not a sequence of {len(expected)} tensors")
        runs = [run for run in nudged if len(run) == len(expected)]
        parts = [compare(actual[i], item, tolerance, [run[i] for run in runs]) for i, item in enumerate(expected)]
        return max(parts, key=lambda part: part.severity, default=Difference(0.0))
    actual, expected = np.asarray(actual), np.asarray(expected)
    is_steady = all(np.shape(run) == expected.shape for run in nudged)
    if actual.shape != expected.shape:
        problem = f"shape {list(actual.shape)}, expected {list(expected.shape)}"
        return Difference(None, problem, noise=None if is_steady else _largest(np.abs(_widened(expected))))
    if actual.dtype != expected.dtype:
        return Difference(None, f"dtype {actual.dtype}, expected {expected.dtype}")
    with np.errstate(all="ignore"):
        errors = _errors(actual, expected)
        wrong = errors > tolerance.allowed(expected) if expected.dtype.kind in "fc" else actual != expected
        if not wrong.any():
            return Difference(_largest(errors))
        worst = np.unravel_index(np.argmax(np.where(wrong, errors, -1)), wrong.shape)
        where = f"at {list(map(int, worst))}, {actual[worst]!s} instead of {expected[worst]!s}"
        difference = Difference(_largest(errors), f"{np.count_nonzero(wrong)} of {wrong.size} elements differ; {where}")
        if tolerance.loss and tolerance.is_default and np.isfinite(errors).all():
            difference = _as_loss(actual, expected, errors, tolerance.loss)
        noise = _explaining_noise(errors[wrong], expected, nudged) if difference.problem else None
        if noise is None:
            return difference
        is_slight = expected.dtype.kind in "fc" and _relative_error(errors, expected) <= _MAX_NOISE
        is_slight |= bool(errors.max() <= _MAX_NOISE_STEPS * tolerance.step)
    return attrs.evolve(
        difference, noise=noise, problem=None if is_slight and tolerance.is_default else difference.problem
    )


def _widened(array: Array) -> Array:
    return array.astype(np.result_type(array.dtype, np.float32), copy=False)


def _errors(actual: Array, expected: Array) -> Array:
    """The absolute errors: none where both are NaN or the same infinity, and infinite where only one is."""
    errors = np.asarray(np.abs(_widened(actual) - _widened(expected)))
    errors[np.isnan(errors)] = np.inf
    errors[(actual == expected) | ((actual != actual) & (expected != expected))] = 0
    return errors


def _largest(magnitudes: Array) -> float:
    return float(np.max(magnitudes, initial=0, where=np.isfinite(magnitudes)))


def _scale(magnitudes: Array) -> float:
    """The largest magnitude, unless a few huge ones, such as a mask's, would excuse any error in the rest."""
    nonzero = magnitudes[magnitudes > 0]
    if not nonzero.size:
        return 0.0
    return float(min(nonzero.max(), max(1, _OUTLIER_RATIO * np.median(nonzero, overwrite_input=True))))


def _relative_error(errors: Array, expected: Array) -> float:
    """Against the spread, since what all values share, such as an offset, tells the user nothing."""
    values = _widened(expected[np.isfinite(expected)])
    magnitudes = np.abs(values)
    values = np.where(magnitudes > (scale := _scale(magnitudes)), scale * np.sign(values), values)
    spread = np.std(values.astype(np.result_type(values, np.float64))) if values.size >= _FEW else 0
    return float(_root_mean_square(errors) / (spread or _root_mean_square(np.abs(values)) or 1))


def _root_mean_square(magnitudes: Array) -> float:
    return float(np.sqrt(np.square(magnitudes, dtype=np.float64).sum() / max(magnitudes.size, 1)))


def _as_loss(actual: Array, expected: Array, errors: Array, limit: float) -> Difference:
    """Compression moves every number, so an output is judged as a whole, and by the answers that it gives."""
    relative, changes, spare, problems = None, None, 0, []
    if expected.dtype.kind not in "fc":
        changes = actual != expected
    elif (relative := _relative_error(errors, expected)) > limit:
        problems.append(f"the relative error is over {limit:.0%}")
    if expected.dtype.kind == "f":
        axes = [axis for axis, size in enumerate(expected.shape) if size > 1]
        if distributions := [axis for axis in axes if _holds_probabilities(expected, axis)]:
            changes = _top_changes(actual, expected, distributions[-1])
        elif len(classes := [axis for axis in axes if axis]) == 1:
            # A row per sample may be logits, or a signal with two peaks, so one change proves nothing.
            changes, spare = _top_changes(actual, expected, classes[0]), 1
    if changes is not None and changes.sum() > max(spare, limit * changes.size):
        problems.append(f"over {limit:.0%} of the answers changed")
    changed = None if changes is None else (int(changes.sum()), changes.size)
    return Difference(_largest(errors), " and ".join(problems) or None, relative, changed)


def _holds_probabilities(scores: Array, axis: int) -> bool:
    return bool(scores.min() >= 0 and np.allclose(scores.sum(axis), 1, atol=_HALF_RTOL))


def _top_changes(actual: Array, expected: Array, axis: int) -> Array:
    """Where the top class is not one of those that tie for the top in the source."""
    chosen = np.take_along_axis(expected, actual.argmax(axis, keepdims=True), axis)
    return np.asarray(chosen < expected.max(axis, keepdims=True))


def _explaining_noise(errors: Array, expected: Array, nudged: Sequence[Any]) -> float | None:
    """The source's largest movement, if it moves as far, and in as many places, as the errors are.

    They are paired by rank and not by place, since each run tips other elements over a threshold.
    """
    if not nudged:
        return None
    if any(np.shape(run) != expected.shape for run in nudged):
        return _largest(np.abs(_widened(expected)))
    noise = np.max([_errors(np.asarray(run), expected) for run in nudged], axis=0)
    largest = np.sort(noise, axis=None)[-errors.size :]
    return _largest(noise) if largest[0] > 0 and (np.sort(errors) <= _NOISE_MARGIN * largest).all() else None
