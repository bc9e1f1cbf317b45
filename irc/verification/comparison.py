"""Says whether two results agree."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from irc.ir import Array

_DEFAULT_RTOL = 1e-4
_HALF_RTOL = 1e-2


@attrs.frozen
class Tolerance:
    """Floats agree within `atol + rtol * |expected|`. All else must be equal.

    Without an `atol`, it is `rtol` times the scale of the expected tensor.
    """

    rtol: float | None = None
    atol: float | None = None
    least_rtol: float = 0.0
    """What the default rises to for a lossy target or compression."""

    def allowed(self, expected: Array, magnitudes: Array) -> Array:
        default = _HALF_RTOL if expected.dtype == np.float16 else _DEFAULT_RTOL
        rtol = max(default, self.least_rtol) if self.rtol is None else self.rtol
        return rtol * magnitudes + (rtol * _scale(magnitudes) if self.atol is None else self.atol)


def _scale(magnitudes: Array) -> float:
    """The largest magnitude, unless a few huge ones, such as a mask's, would excuse any error in the rest."""
    nonzero = magnitudes[magnitudes > 0]
    return float(min(nonzero.max(), max(1, 10 * np.median(nonzero)))) if nonzero.size else 0.0


@attrs.frozen
class Difference:
    """How far a result lies from the expected one."""

    max_error: float | None
    """The largest absolute error among finite numbers. None if the shapes or dtypes differ."""
    problem: str | None = None
    """None if they agree."""


def compare(actual: Any, expected: Any, tolerance: Tolerance) -> Difference:
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            return Difference(None, f"not a sequence of {len(expected)} tensors")
        parts = [compare(a, b, tolerance) for a, b in zip(actual, expected, strict=True)]
        return max(parts, key=lambda part: (bool(part.problem), part.max_error or 0), default=Difference(0.0))
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape:
        return Difference(None, f"shape {list(actual.shape)}, expected {list(expected.shape)}")
    if actual.dtype != expected.dtype:
        return Difference(None, f"dtype {actual.dtype}, expected {expected.dtype}")
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        errors = np.abs(actual.astype(wide) - expected.astype(wide))
        wrong = actual != expected
        if expected.dtype.kind in "fc":
            magnitudes = np.nan_to_num(np.abs(expected.astype(wide)), posinf=0)
            wrong &= ~(errors <= tolerance.allowed(expected, magnitudes)) & ~(np.isnan(actual) & np.isnan(expected))
    max_error = float(np.max(errors, initial=0, where=np.isfinite(errors)))
    if not wrong.any():
        return Difference(max_error)
    worst = np.unravel_index(np.argmax(np.where(wrong, np.nan_to_num(errors, nan=np.inf) + 1e-300, 0)), wrong.shape)
    where = f"at {list(map(int, worst))}, {actual[worst]!s} instead of {expected[worst]!s}"
    return Difference(max_error, f"{np.count_nonzero(wrong)} of {wrong.size} elements differ; {where}")
