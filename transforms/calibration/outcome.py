"""What calibration tells its caller."""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from irc.transforms.calibration.grids import Grid

POOR_DB = 10.0
"""Below this the errors are a third of the outputs' size, and few models still work."""


@attrs.frozen
class LayerLoss:
    """The fidelity that the model would have if this layer alone were quantised."""

    source: str
    op: str
    fidelity_db: float


@attrs.frozen
class FloatOp:
    """An op that stays in float, and why."""

    source: str
    op: str
    reason: str


@attrs.frozen
class Quantization:
    """A fidelity is an output's signal-to-noise ratio against the float model, on the samples that were held aside."""

    calibration_samples: int
    held_out_samples: int
    fidelity_db: float
    """That of the worst output."""
    output_fidelity_db: Mapping[str, float]
    worst_layers: tuple[LayerLoss, ...]
    """The layers that lose most, worst first."""
    kept_float: tuple[str, ...]
    """The layers that were kept in float by request, or to reach a fidelity, as `keep_float` takes them."""


@attrs.frozen
class Outcome:
    summary: Quantization
    float_ops: tuple[FloatOp, ...]
    input_grids: Mapping[str, Grid]
    output_grids: Mapping[str, Grid]
    """Those of the inputs and outputs that became integers, by name."""
    losses: tuple[LayerLoss, ...]
    """Of every layer that was probed."""
