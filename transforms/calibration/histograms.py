"""What is kept of a tensor's values over all samples, in a fixed amount of memory."""

from __future__ import annotations

import heapq
import math

import attrs
import numpy as np

from irc.ir import Array

_BINS = 4096  # at least four to a step of any grid that covers the values
# The extremes of this many samples estimate the tail. More are steadier, but lie further from it.
_PEAKS = 8
# With more distinct values, no int8 grid could hold them all.
_MAX_LEVELS = 256
# The estimated tail stands in the histogram as this many points. Each is costed for every range that is tried.
_TAIL_POINTS = 16
# The first limit: a power of two, as all later ones, below any value that matters.
_TINY = 2.0**-100


@attrs.define
class Histogram:
    """Counts in equal bins from `-limit` to `limit`. The limit doubles as needed, which merges pairs of bins."""

    keeps_levels: bool = False
    limit: float = _TINY
    counts: Array = attrs.Factory(lambda: np.zeros(_BINS))
    zeros: int = 0
    """How many values are exactly zero, which no grid rounds."""
    largest_size: int = 0
    """The most elements that one run gave."""
    is_finite: bool = True
    levels: Array = attrs.Factory(lambda: np.zeros(0, np.float32))
    """While `keeps_levels`: the distinct values, which are few if they were bytes once."""
    _highs: list[float] = attrs.Factory(list)
    _lows: list[float] = attrs.Factory(list)
    """The largest maxima of single runs, and the largest negated minima."""

    @property
    def low(self) -> float:
        return -max(self._lows, default=0.0)

    @property
    def high(self) -> float:
        return max(self._highs, default=0.0)

    def add(self, array: Array) -> None:
        values = array.ravel("K")
        if not values.size:
            return
        low, high = float(values.min()), float(values.max())
        if not math.isfinite(high - low):
            self.is_finite = False
            return
        self.largest_size = max(self.largest_size, values.size)
        self._highs, self._lows = (
            heapq.nlargest(_PEAKS, [*self._highs, high]),
            heapq.nlargest(_PEAKS, [*self._lows, -low]),
        )
        self._widen(max(high, -low))
        positions = values * np.float32(_BINS / 2 / self.limit)
        positions += np.float32(_BINS / 2)
        counts = np.bincount(positions.astype(np.intp), minlength=_BINS + 1)
        self.counts += counts[:-1]
        self.counts[-1] += counts[-1]  # rounding may lift a position to the very end
        self.zeros += int(np.count_nonzero(values == 0))
        if self.keeps_levels:
            self.levels = np.union1d(self.levels, values)
            self.keeps_levels = len(self.levels) <= _MAX_LEVELS

    def _widen(self, magnitude: float) -> None:
        if magnitude < self.limit:
            return
        limit = 2.0 ** math.frexp(magnitude)[1]
        merged = int(min(limit / self.limit, _BINS // 2))
        self.counts = np.pad(self.counts.reshape(-1, merged).sum(1), (_BINS - _BINS // merged) // 2)
        self.limit = limit

    def points(self) -> tuple[Array, Array]:
        """Values other than zero with their counts, as other samples of the same kind would give them."""
        counts = self.counts.copy()
        counts[_BINS // 2] -= self.zeros
        (filled,) = np.nonzero(counts > 0)
        centres = ((filled + 0.5) * (2 * self.limit / _BINS) - self.limit).clip(self.low, self.high)
        tails = np.concatenate([_tail(self._highs), -_tail(self._lows)])
        return np.concatenate([centres, tails]), np.concatenate([counts[filled], np.full(len(tails), 1 / _TAIL_POINTS)])


def _tail(peaks: list[float]) -> Array:
    """Where the one value is likely to lie by which as many new samples would pass the largest peak.

    The tail is taken as exponential. This matters for tensors with few elements, such as logits.
    """
    if len(peaks) < 2:
        return np.array(peaks)
    mean_excess = np.mean(peaks[:-1]) - peaks[-1]
    return np.asarray(peaks[0] - mean_excess * np.log((np.arange(_TAIL_POINTS) + 0.5) / _TAIL_POINTS))
