"""Losses."""

from __future__ import annotations

import math

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Size, SourceNode, promoting
from irc.frontends.pytorch.ops.activation import log_sigmoid
from irc.frontends.pytorch.ops.common import with_last_axis
from irc.frontends.pytorch.ops.distances import pairwise_distance
from irc.frontends.pytorch.ops.elementwise import xlogy
from irc.frontends.pytorch.ops.indexing import checked_index
from irc.ir import Value, ops
from irc.ir.compositions import aligned
from irc.ir.sizes import positions

_NONE, _MEAN, _SUM = range(3)
_LEAST_LOGARITHM = -100  # where binary cross-entropy clamps
Optional = Value | None


def _reduced(b: FormulaBuilder, losses: Value, reduction: int, weight: Optional = None) -> Value:
    losses = b.mul(losses, weight) if weight else losses
    return losses if reduction == _NONE else (b.mean if reduction == _MEAN else b.sum)(losses, range(losses.rank))


@promoting("mse_loss")
def mse_loss(b: FormulaBuilder, x: Value, target: Value, /, reduction: int = _MEAN) -> Value:
    return _reduced(b, b.square(b.sub(x, target)), reduction)


@promoting("l1_loss", "smooth_l1_loss")
def l1_loss(
    b: FormulaBuilder, x: Value, target: Value, /, node: SourceNode, reduction: int = _MEAN, beta: float = 1.0
) -> Value:
    if node.op == "l1_loss" or beta == 0:
        return _reduced(b, b.abs(b.sub(x, target)), reduction)
    return b.div(huber_loss(b, x, target, reduction, beta), beta)


@promoting("huber_loss")
def huber_loss(b: FormulaBuilder, x: Value, target: Value, /, reduction: int = _MEAN, delta: float = 1.0) -> Value:
    gap = b.abs(b.sub(x, target))
    capped = b.min(gap, delta)
    return _reduced(b, b.mul(capped, b.sub(gap, b.div(capped, 2))), reduction)


@promoting("binary_cross_entropy")
def binary_cross_entropy(
    b: FormulaBuilder, x: Value, target: Value, /, weight: Optional = None, reduction: int = _MEAN
) -> Value:
    yes, no = b.max(b.log(x), _LEAST_LOGARITHM), b.max(b.log1p(b.neg(x)), _LEAST_LOGARITHM)
    return _reduced(b, b.sub(b.mul(b.sub(target, 1), no), b.mul(target, yes)), reduction, weight)


@promoting("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    b: FormulaBuilder, x: Value, target: Value, /,
    weight: Optional = None, pos_weight: Optional = None, reduction: int = _MEAN,
) -> Value:  # fmt: skip
    yes = log_sigmoid(b, x)
    if pos_weight:
        yes = b.mul(yes, b.add(b.mul(b.sub(pos_weight, 1), target), 1))
    return _reduced(b, b.sub(b.mul(b.sub(1, target), x), yes), reduction, weight)


@promoting("kl_div")
def kl_div(b: FormulaBuilder, x: Value, target: Value, /, reduction: int = _MEAN, log_target: bool = False) -> Value:
    if log_target:
        return _reduced(b, b.mul(b.exp(target), b.sub(target, x)), reduction)
    return _reduced(b, b.sub(xlogy(b, target, target), b.mul(target, x)), reduction)


@promoting("poisson_nll_loss")
def poisson_nll_loss(
    b: FormulaBuilder, x: Value, target: Value, /, log_input: bool, full: bool, eps: float, reduction: int
) -> Value:
    rate, logarithm = (b.exp(x), x) if log_input else (x, b.log(b.add(x, eps)))
    losses = b.sub(rate, b.mul(target, logarithm))
    if full:
        stirling = b.add(b.mul(target, b.sub(b.log(target), 1)), b.div(b.log(b.mul(target, 2 * math.pi)), 2))
        losses = b.add(losses, b.where(b.greater(target, 1), stirling, 0))
    return _reduced(b, losses, reduction)


@promoting("soft_margin_loss")
def soft_margin_loss(b: FormulaBuilder, x: Value, target: Value, /, reduction: int = _MEAN) -> Value:
    return _reduced(b, b.log1p(b.exp(b.neg(b.mul(x, target)))), reduction)


@promoting("hinge_embedding_loss")
def hinge_embedding_loss(
    b: FormulaBuilder, x: Value, target: Value, /, margin: float = 1.0, reduction: int = _MEAN
) -> Value:
    apart, together = b.where(b.equal(target, 1), 0, b.relu(b.sub(margin, x))), b.where(b.equal(target, -1), 0, x)
    return _reduced(b, b.add(apart, together), reduction)


@promoting("margin_ranking_loss")
def margin_ranking_loss(
    b: FormulaBuilder, x: Value, y: Value, target: Value, /, margin: float = 0.0, reduction: int = _MEAN
) -> Value:
    return _reduced(b, b.relu(b.sub(margin, b.mul(target, b.sub(x, y)))), reduction)


@promoting("cosine_embedding_loss")
def cosine_embedding_loss(
    b: FormulaBuilder, x: Value, y: Value, target: Value, /, margin: float = 0.0, reduction: int = _MEAN
) -> Value:
    last = [target.rank]
    own, other = (b.add(b.sum(b.square(part), last), 1e-12) for part in (x, y))
    cosine = b.div(b.sum(b.mul(x, y), last), b.sqrt(b.mul(own, other)))
    apart = b.where(b.equal(target, -1), b.relu(b.sub(cosine, margin)), 0)
    return _reduced(b, b.where(b.equal(target, 1), b.sub(1, cosine), apart), reduction)


@promoting("triplet_margin_loss")
def triplet_margin_loss(
    b: FormulaBuilder, anchor: Value, positive: Value, negative: Value, /,
    margin: float = 1.0, p: float = 2.0, eps: float = 1e-6, swap: bool = False, reduction: int = _MEAN,
) -> Value:  # fmt: skip
    near, far = (pairwise_distance(b, anchor, other, p, eps) for other in (positive, negative))
    far = b.min(far, pairwise_distance(b, positive, negative, p, eps)) if swap else far
    return _reduced(b, b.relu(b.sub(b.add(near, margin), far)), reduction)


def _of_class(b: FormulaBuilder, x: Value, target: Value) -> Value:
    """Each sample's entry for its class. The class axis stays."""
    axis = min(x.rank - 1, 1)
    return b.take_along(x, b.unsqueeze(target, [axis]) if target.rank < x.rank else target, axis)


@LOWERINGS.register("multi_margin_loss")
def multi_margin_loss(
    b: FormulaBuilder, x: Value, target: Value,
    p: float = 1, margin: float = 1, weight: Optional = None, reduction: int = _MEAN,
) -> Value:  # fmt: skip
    rows, classes = b.unsqueeze(x, range(2 - x.rank)), with_last_axis(b, b.flatten(checked_index(b, target)))
    shortfalls = b.pow(b.relu(b.add(b.sub(rows, b.take_along(rows, classes, 1)), margin)), p)
    shortfalls = b.where(b.equal(positions(b, b.size(rows, 1)), classes), 0, shortfalls)
    shortfalls = b.mul(shortfalls, b.gather(b.flatten(weight), classes)) if weight else shortfalls
    return _reduced(b, b.mean(shortfalls, [1]), reduction)


@LOWERINGS.register("multilabel_margin_loss", "multilabel_margin_loss_forward")
def multilabel_margin_loss(b: FormulaBuilder, x: Value, target: Value, reduction: int = _MEAN) -> Value:
    """A row's labels end at its first negative one."""
    rows, labels = (b.unsqueeze(part, range(2 - part.rank)) for part in (x, target))
    is_label = b.equal(b.emit(ops.CumSum(1), b.cast(b.less(labels, 0), labels.dtype)), 0)
    names = b.equal(with_last_axis(b, b.where(is_label, labels, -1)), positions(b, b.size(rows, 1)))
    counts = b.and_(with_last_axis(b, is_label), b.not_(b.amax(names, [1], keepdims=True)))
    scores = with_last_axis(b, b.take_along(rows, b.where(is_label, labels, 0), 1))
    shortfalls = b.where(counts, b.relu(b.add(b.sub(b.unsqueeze(rows, [1]), scores), 1)), 0)
    return _reduced(b, b.mean(b.sum(shortfalls, [1]), [1]), reduction)


def _weighted_mean(b: FormulaBuilder, losses: Value, weights: Value, reduction: int) -> Value:
    if reduction != _MEAN:
        return _reduced(b, losses, reduction)
    return b.div(_reduced(b, losses, _SUM), _reduced(b, weights, _SUM))


@LOWERINGS.register("nll_loss", "nll_loss_nd", "nll_loss2d", "cross_entropy_loss")
def class_loss(
    b: FormulaBuilder, x: Value, target: Value, node: SourceNode,
    weight: Optional = None, reduction: int = _MEAN, ignore_index: Size = -100, label_smoothing: float = 0.0,
) -> Value:  # fmt: skip
    axis = min(x.rank - 1, 1)
    surprise = b.neg(b.emit(ops.LogSoftmax(axis), x) if node.op == "cross_entropy_loss" else x)
    surprise = b.mul(surprise, aligned(b, weight, axis, x.rank)) if weight else surprise
    if target.dtype.is_float:
        losses, counts = b.sum(b.mul(surprise, target), [axis]), None
    else:
        target = b.reshape(target, []) if x.rank == 1 else target
        counts = b.not_equal(target, ignore_index)
        classes = checked_index(b, b.where(counts, target, 0))
        losses = b.squeeze(_of_class(b, surprise, classes), [axis])
    if label_smoothing:
        losses = b.add(b.mul(losses, 1 - label_smoothing), b.mul(b.mean(surprise, [axis]), label_smoothing))
    if counts is None:
        return _reduced(b, losses, reduction)
    weights = b.where(counts, b.gather(weight, classes), 0) if weight else b.cast(counts, x.dtype)
    return _weighted_mean(b, b.where(counts, losses, 0), weights, reduction)
