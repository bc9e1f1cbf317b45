"""Rounds one layer's weights and corrects its bias, from its inputs in the float model and in the quantised one."""

from __future__ import annotations

import math

import attrs
import numpy as np

from irc.ir import Array, Node, Op
from irc.runtime.interpreter import evaluate
from irc.transforms.calibration.channels import channel_axis
from irc.transforms.calibration.grids import HIGHEST, Grid
from irc.transforms.calibration.patches import Products
from irc.transforms.calibration.weights import Weights, round_to_nearest, scale_axis, weight_scale

# How many positions of all samples are used: so many for each weight of an output, and never under the second figure.
_ROWS_PER_WEIGHT, _MIN_ROWS = 16, 8192
_CHUNK_ROWS = 512  # fewer would make the products slow
_PANEL = 64  # the rows of weights whose errors are passed on in one product
# To keep weights from fitting chance, a share of the mean variance is added to each input's: the first figure, and
# the second times the weights per row. Rows of one sample are far from independent, hence the large factor.
_REFIT_DAMPING = (0.01, 30.0)
_FEEDBACK_DAMPING = (0.001, 0.1)


class BiasCorrection:
    """Rounds each weight to the nearest quantised value, and takes the mean error of each output out of the bias."""

    def __init__(self, node: Node[Op], x: Grid, result: Grid) -> None:
        self._node, self._nearest = node, round_to_nearest(node, x, result)
        self._rounded = self._nearest.floats(node.op)[0]
        self._total: Array = np.zeros(())
        self._count = 0

    def add(self, exact: Array, rounded: Array) -> None:
        op = self._node.op.replace(activation="none")
        (wanted,), (got,) = evaluate(op, [exact, self._node.operands[1].const]), evaluate(op, [rounded, self._rounded])
        errors = np.moveaxis(wanted - got, channel_axis(op, wanted.ndim), 0)
        self._total = self._total + errors.sum(tuple(range(1, errors.ndim)), np.float64)
        self._count += math.prod(errors.shape[1:])

    def weights(self) -> Weights:
        if not self._count:
            return self._nearest
        bias = 0 if self._nearest.bias is None else self._nearest.bias
        return attrs.evolve(self._nearest, bias=bias + self._total / self._count)


class Regression:
    """Chooses weights and a bias that bring the layer's result close to the float model's, errors upstream included.

    Least squares first moves the weights to undo what can be predicted of the input's errors. They are then rounded
    one input at a time, and each error is made up for by the weights of correlated inputs that are yet to come.
    """

    def __init__(self, node: Node[Op], x: Grid, result: Grid, sample_count: int) -> None:
        assert node.operands[1].const is not None
        self._node, self._x, self._result, self._products = node, x, result, Products.of(node)
        self._matrices = self._products.matrices(node.operands[1].const)
        self._rows_per_sample = math.ceil(max(_ROWS_PER_WEIGHT * self._products.depth, _MIN_ROWS) / sample_count)
        self._random = np.random.default_rng(0)
        self._pending: list[tuple[Array, Array]] = []
        self._count = 0
        self._origin: Array | None = None
        """Near the mean of the patches. Sums are taken from here, so that float32 keeps their variances."""
        self._sums: list[Array] = [np.zeros(())] * 4
        """Of the patches, of the result's errors, and of the patches' products with themselves and with those."""
        self._own_errors: Array = np.zeros(())
        """The sum of what the input's grid alone would take from the patches."""

    def add(self, exact: Array, rounded: Array) -> None:
        windows = self._products.windows(exact), self._products.windows(rounded)
        positions = self._products.positions(windows[0])
        if total := math.prod(positions):
            chosen = self._random.choice(total, min(total, self._rows_per_sample), replace=False)
            places = np.unravel_index(np.sort(chosen), positions)
            self._pending.append((windows[0][places], windows[1][places]))
        if sum(len(rows) for rows, _ in self._pending) >= _CHUNK_ROWS:
            self._flush()

    def _flush(self) -> None:
        if not self._pending:
            return
        exact, rounded = (self._products.patches(np.concatenate(rows)) for rows in zip(*self._pending, strict=True))
        self._pending = []
        errors = (exact - rounded).swapaxes(-1, -2) @ self._matrices
        self._own_errors = self._own_errors + (exact - self._x.rounded(exact)).sum(-1, np.float64, keepdims=True)
        if self._origin is None:
            self._origin = rounded.mean(-1, keepdims=True)
        rounded = rounded - self._origin
        sums = (
            rounded.sum(-1, keepdims=True),
            errors.sum(-2, keepdims=True),
            rounded @ rounded.swapaxes(-1, -2),
            rounded @ errors,
        )
        self._sums = [total + part for total, part in zip(self._sums, sums, strict=True)]
        self._count += rounded.shape[-1]

    def weights(self) -> Weights:
        self._flush()
        if self._origin is None or not all(np.isfinite(total).all() for total in self._sums):
            return round_to_nearest(self._node, self._x, self._result)
        shift, mean_error, squares, products = (total / self._count for total in self._sums)
        covariance = squares - shift * shift.swapaxes(-1, -2)
        correction = np.linalg.solve(self._damped(covariance, *_REFIT_DAMPING), products - shift * mean_error)
        ideal = self._matrices + correction

        operands = self._node.operands
        bias = operands[2].const if len(operands) > 2 else np.zeros(self._products.shape[0])
        scale = weight_scale(np.abs(ideal).max((1, 2)).ravel(), bias, self._x, self._result)
        steps = scale.reshape(self._products.groups, 1, 1, -1)
        qvalues = round_with_feedback(ideal / steps, self._damped(covariance, *_FEEDBACK_DAMPING))

        mean_patch = self._origin + shift

        def mean_result(matrices: Array) -> Array:
            return np.asarray((matrices * mean_patch).sum((1, 2)).ravel())

        rounding = qvalues * steps - ideal
        own_error = (self._matrices * self._own_errors / self._count).sum((1, 2)).ravel()
        own_bias = bias + own_error - mean_result(rounding)
        full_bias = bias + mean_error.sum(1).ravel() - mean_result(rounding + correction)
        alone = self._products.weights((self._matrices + rounding).astype(np.float32)), own_bias.astype(np.float32)
        stored, sum_scale = self._products.weights(qvalues.astype(np.int8)), scale * np.float32(self._x.scale)
        return Weights(stored, scale, scale_axis(self._node), sum_scale, full_bias, alone)

    def _damped(self, covariance: Array, share: float, share_per_weight: float) -> Array:
        depth = self._products.depth
        variance = np.diagonal(covariance, axis1=-2, axis2=-1).mean(-1)
        # Rounding alone gives a live input the last term's variance. It stands in where the samples show none.
        amount = (share + share_per_weight * depth / self._count) * variance + self._x.scale**2 / 12
        return np.asarray(covariance + amount[..., None, None] * np.eye(depth))


def round_with_feedback(weights: Array, covariance: Array) -> Array:
    """Whole numbers near `[..., depth, outputs]` weights, whose products with inputs of that covariance err little.

    With `covariance = L @ L.T`, the squared error is that of `L.T @ (weights - q)`. Going from the last row to
    the first, each quantised value can cancel all but half a step of its row of that. This is GPTQ without the inverse.
    """
    factor = np.linalg.cholesky(covariance)
    feedback = (factor / np.diagonal(factor, axis1=-2, axis2=-1)[..., None, :]).swapaxes(-1, -2).astype(np.float32)
    weights = weights.astype(np.float32)
    qvalues, errors = np.empty_like(weights), np.zeros_like(weights)
    for stop in range(weights.shape[-2], 0, -_PANEL):
        start = max(stop - _PANEL, 0)
        targets = weights[..., start:stop, :] + feedback[..., start:stop, stop:] @ errors[..., stop:, :]
        for row in reversed(range(start, stop)):
            passed_on = feedback[..., row, None, row + 1 : stop] @ errors[..., row + 1 : stop, :]
            qvalues[..., row, :] = np.rint(targets[..., row - start, :] + passed_on[..., 0, :]).clip(-HIGHEST, HIGHEST)
            errors[..., row, :] = weights[..., row, :] - qvalues[..., row, :]
    return qvalues
