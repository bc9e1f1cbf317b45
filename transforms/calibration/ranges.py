"""Observes the tensors, and gives each the grid on which rounding and clipping together cost least."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping

import attrs
import numpy as np

from irc.ir import Array, Op, Value, ops
from irc.runtime.interpreter import Data, evaluate
from irc.transforms.calibration.grids import HIGHEST, LOWEST, STEPS, Grid, shares_grid
from irc.transforms.calibration.histograms import Histogram
from irc.transforms.calibration.runner import Runner
from irc.transforms.calibration.samples import Feeds
from irc.transforms.calibration.selection import data_operands
from irc.transforms.quantized import clamp_bounds

_ACTIVATIONS = (
    ops.Relu, ops.Clip, ops.LeakyRelu, ops.Elu, ops.Sigmoid, ops.HardSigmoid, ops.Tanh, ops.Silu, ops.HardSwish,
    ops.Softplus, ops.Gelu,
)  # fmt: skip
# Scores this much below a row's best, after the logarithm of their count, together get under 1% of a softmax.
_SOFTMAX_MARGIN = 5.0
# Clipping errs always to one side and hits the strongest features, so it costs more than rounding of the same size.
_CLIPPING_WEIGHT = 4.0
# The shares of the extreme values that are tried as ends of a grid: finely near 1, and down to nothing.
_SHARES = np.concatenate([np.geomspace(1, 1 / 4, 32, endpoint=False), np.geomspace(1 / 4, 1 / 1024, 16), [0]])
# In steps: how far bytes that were scaled in float32 lie off their lattice, and how near a tie rounding gets erratic.
_LATTICE_SLACK = 0.02


def observe(runner: Runner, values: Iterable[Value], samples: Iterable[Feeds]) -> dict[Value, Histogram]:
    histograms = {value: Histogram(keeps_levels=value.node is None) for value in values}
    readers = {value: _only_reader(value) for value in histograms}

    def watch(value: Value, data: Data) -> None:
        if value in histograms:
            if isinstance(reader := readers[value], ops.Softmax) and data.size:
                reach = np.float32(math.log(data.shape[reader.axis]) + _SOFTMAX_MARGIN)
                data = np.where(np.isfinite(data), np.maximum(data, data.max(reader.axis, keepdims=True) - reach), data)
            histograms[value].add(data)

    for feeds in samples:
        runner.run(feeds, watch=watch)
    return histograms


def _only_reader(value: Value) -> Op | None:
    readers = [user.op for user in value.users if not isinstance(user.op, ops.Shape)]
    return readers[0] if len(readers) == 1 else None


@attrs.frozen
class _Cost:
    """The squared error that a grid puts on one tensor, or on what an activation makes of it."""

    points: Array
    counts: Array
    function: Callable[[Array], Array]

    def __call__(self, lows: Array, highs: Array) -> Array:
        """For each pair of ends."""
        exact, nudge = self.function(self.points), 1e-4 * (np.abs(self.points) + 1e-4)
        slopes = (self.function(self.points + nudge) - exact) / nudge
        # Running sums over the sorted points give the error of every pair of ends at once.
        terms = self.counts * np.stack([np.ones_like(exact), exact, exact**2, slopes**2])
        sums = np.pad(terms.cumsum(1), ((0, 0), (1, 0)))
        below, above = (
            sums[:, np.searchsorted(self.points, lows)],
            sums[:, np.searchsorted(self.points, highs, "right")],
        )
        rounding = (above - below)[3] * ((highs - lows) / STEPS) ** 2 / 12
        clipping = sum(
            count * end**2 - 2 * end * total + squares
            for (count, total, squares, _), end in [
                (below, self.function(lows)),
                (sums[:, -1:] - above, self.function(highs)),
            ]
        )
        return np.asarray(rounding + _CLIPPING_WEIGHT * clipping)


def _cost(value: Value, histogram: Histogram) -> _Cost:
    points, counts = histogram.points()
    order, reader = np.argsort(points), _only_reader(value)

    def function(x: Array) -> Array:
        return np.asarray(evaluate(reader, [x])[0]) if isinstance(reader, _ACTIVATIONS) else x

    return _Cost(points[order].clip(*_bounds(value)), counts[order], function)


def _bounds(value: Value) -> tuple[float, float]:
    """Those of the clamp that the value comes from. A grid that ends there saves targets the clamp."""
    node = value.node
    while node and shares_grid(node.op) and not isinstance(node.op, ops.Pad) and len(data_operands(node)) == 1:
        node = node.operands[data_operands(node)[0]].node
    return clamp_bounds(node.op) if node else (-math.inf, math.inf)


def best_grid(histograms: Mapping[Value, Histogram]) -> Grid:
    """The one grid of these tensors."""
    if len(histograms) == 1 and (lattice := _lattice(*histograms.values())):
        return lattice
    costs = [_cost(value, histogram) for value, histogram in histograms.items()]
    points = np.concatenate([[0], *(cost.points for cost in costs)])
    low_ends = np.minimum([*(seen.low for seen in histograms.values()), *(points.min() * _SHARES)], 0)
    high_ends = np.maximum([*(seen.high for seen in histograms.values()), *(points.max() * _SHARES)], 0)
    lows, highs = (ends.ravel() for ends in np.meshgrid(np.unique(low_ends), np.unique(high_ends)))
    errors = np.where(highs > lows, sum(cost(lows, highs) for cost in costs), np.inf)
    best = np.argmin(errors)
    return Grid.covering(lows[best], highs[best])


def _lattice(histogram: Histogram) -> Grid | None:
    """For an input that was bytes once, as pixels were, the grid with their own spacing.

    All are then off by the same amount, which the first layer's bias takes up.
    """
    levels = histogram.levels.astype(np.float64)
    if not histogram.keeps_levels or len(levels) < STEPS // 2:
        return None
    span = levels[-1] - levels[0]
    step = span / round(span / np.median(np.diff(levels)))
    positions = levels / step
    qvalues = np.rint(positions)
    offsets = positions - qvalues
    if np.ptp(offsets) > _LATTICE_SLACK or np.abs(offsets).max() > 0.5 - _LATTICE_SLACK:
        return None
    first, last = int(min(qvalues[0], 0)), int(max(qvalues[-1], 0))
    if last - first > STEPS:
        return None
    spare = STEPS - (last - first)
    return Grid(step, min(LOWEST - first + (spare // 2 if first else 0), HIGHEST))
