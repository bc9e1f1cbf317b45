"""What `compile` prints about a calibration."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from irc.transforms.calibration.outcome import FloatOp, Quantization

_LISTED_NAMES = 3  # the JSON report has all


def quantization_rows(summary: Quantization) -> Iterator[tuple[str, str]]:
    yield "samples", f"{summary.calibration_samples} to calibrate, {summary.held_out_samples} held aside to measure"
    yield "fidelity", "\n".join(f"{db:.1f} dB  {name}" for name, db in summary.output_fidelity_db.items())
    if losses := [f"{loss.fidelity_db:.1f} dB  {loss.source} ({loss.op})" for loss in summary.worst_layers]:
        yield "worst", "\n".join(["the fidelity with only this layer in int8:", *losses])
    if summary.kept_float:
        yield "kept", f"--keep-float {','.join(summary.kept_float)}"


def float_rows(float_ops: Sequence[FloatOp]) -> Iterator[tuple[str, str]]:
    sources: dict[tuple[str, str], list[str]] = {}
    for op in float_ops:
        sources.setdefault((op.op, op.reason), []).append(op.source)
    if sources:
        yield "float", "\n".join(f"{op} ({_listed(names)}): {reason}" for (op, reason), names in sources.items())


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _LISTED_NAMES
    return ", ".join(names[:_LISTED_NAMES]) + (f" and {more} more" if more > 0 else "")
