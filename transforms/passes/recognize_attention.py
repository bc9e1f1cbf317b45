"""Recognition of scaled dot-product attention."""

from __future__ import annotations

import math

import attrs
import numpy as np

from irc.ir import Builder, Node, Op, Value, ops
from irc.ir.compositions import projected_from
from irc.transforms.base import Numerics, define_pass
from irc.transforms.match import broadcasts_into, uniform_value, with_constant
from irc.transforms.permute import matrix_transpose, transposed
from irc.transforms.rewrite import RewritePass

# Exporters scale an operand once or twice. The bound keeps a long chain of products from being walked.
_MAX_SCALINGS = 3
# Far above the scores of any trained model, while the lowest float32, which masks use, still swamps it.
_MAX_SCORE = 1e15


@define_pass("recognize-attention")
class RecognizeAttention(RewritePass):
    """Finds attention: a softmax between two matrix products, with scales on either side, a soft cap and one mask."""

    numerics = Numerics.REASSOCIATING
    group = "simplify"
    requires = ("pruned",)
    after = ("recognize-softmax",)


def _unscaled(x: Value) -> tuple[Value, float]:
    """`x` as a value times a number."""
    scale = 1.0
    for _ in range(_MAX_SCALINGS):
        node: Node[Op] | None = x.private_producer(ops.Mul) or x.private_producer(ops.Div)
        operands = with_constant(node) if node else None
        number = uniform_value(operands[1]) if operands and broadcasts_into(operands[1], operands[0]) else None
        if not node or not operands or not number or not math.isfinite(number):
            break
        x, scale = operands[0], scale * number if isinstance(node.op, ops.Mul) else scale / number
    return x, scale


@attrs.frozen
class _Product:
    """The matrix product behind some scores."""

    node: Node[ops.MatMul]
    scale: float
    keys_first: bool
    """As Keras writes it."""
    softcap: float


def _product(scores: Value) -> _Product | None:
    source, scale = _unscaled(scores)
    softcap = 0.0
    if scale > 0 and (tanh := source.private_producer(ops.Tanh)):
        softcap, (source, inner_scale) = scale, _unscaled(tanh.operands[0])
        scale *= inner_scale
    swap = source.private_producer(ops.Transpose)
    keys_first = swap is not None and swap.op.perm == matrix_transpose(source.rank)
    product = (swap.operands[0] if swap and keys_first else source).private_producer(ops.MatMul)
    return _Product(product, scale, keys_first, softcap) if product else None


def _swamps_scores(fill: Value) -> bool:
    """Whether adding any plausible score to this constant gives the constant back."""
    number = uniform_value(fill)
    return number is not None and number <= -_MAX_SCORE / float(np.finfo(fill.dtype.numpy).eps)


def _fits(mask: Value, scores: Value, value: Value) -> bool:
    """Whether the mask cannot widen the scores. Along the keys it cannot if there are as many values as keys."""
    pairs = zip(mask.shape[-2::-1], scores.shape[-2::-1], strict=False)
    rows_fit = mask.rank <= scores.rank and all(own in (1, size) for own, size in pairs)
    return broadcasts_into(mask, scores) or (rows_fit and scores.shape[-1] == value.shape[-2])


def _may_fit(mask: Value, scores: Value) -> bool:
    """Whether the mask could widen the scores only where a dynamic size of theirs turns out to be 1."""
    pairs = zip(mask.shape, scores.shape, strict=False)
    return mask.rank == scores.rank and all(own in (1, size) or not isinstance(size, int) for own, size in pairs)


def _widened(b: Builder, query: Value, key: Value, mask: Value) -> tuple[Value, Value]:
    """Queries and keys whose scores the mask is sure to fit. Usually they are as they were."""
    *rows, keys = (b.size(mask, axis) for axis in range(mask.rank))
    return b.expand(query, [*rows, 1]), b.expand(key, [keys, 1])


def _without_mask(b: Builder, logits: Value, value: Value) -> tuple[Value, list[Value]]:
    """The scores, and what was added to them.

    Exporters work a mask's sizes out apart from those of the scores, so their equality may not show.
    """
    if addition := logits.private_producer(ops.Add):
        for scores, mask in (addition.operands, addition.operands[::-1]):
            if _product(scores) and (_fits(mask, scores, value) or _may_fit(mask, scores)):
                return scores, [mask]
    if choice := logits.private_producer(ops.Where):
        condition, *options = choice.operands
        for scores, fill in (options, options[::-1]):
            if scores.type == logits.type and _swamps_scores(fill) and (found := _product(scores)):
                # A `where` drops a NaN score, and an added mask does not. In self-attention the NaN is in the values
                # too, and reaches every output either way.
                if len({projected_from(x) for x in (*found.node.operands, value)}) > 1:
                    break
                numbers = [0.0 if option is scores else uniform_value(fill) for option in options]
                return scores, [b.where(condition, *(b.const(np.array(n), scores.dtype) for n in numbers))]
    return logits, []


def _without_nan_guard(weights: Value) -> Node[ops.Softmax] | None:
    """The softmax `p` behind `where(is_nan(p), 0, p)`, as PyTorch exports it. Its rows are NaN wholly or not at all."""
    choice = weights.private_producer(ops.Where)
    if not choice:
        return None
    condition, fill, guarded = choice.operands
    test = condition.private_producer(ops.IsNan)
    if not test or test.operands[0] is not guarded or uniform_value(fill) != 0 or not broadcasts_into(fill, guarded):
        return None
    is_private = len(guarded.uses) == 2 and guarded.node is not None and guarded.node.block is choice.block
    return guarded.producer(ops.Softmax) if is_private else None


@RecognizeAttention.rule(ops.MatMul)
def attention(node: Node[ops.MatMul], b: Builder) -> Value | None:
    """softmax(scale * q @ k + mask) @ v = attention(q, transpose(k), v, mask)"""
    weights, value = node.operands
    guarded = _without_nan_guard(weights)
    softmax = guarded or weights.private_producer(ops.Softmax)
    if not softmax or softmax.op.axis != weights.rank - 1:
        return None
    scores, mask = _without_mask(b, softmax.operands[0], value)
    if not (found := _product(scores)):
        return None
    (left, left_scale), (right, right_scale) = map(_unscaled, found.node.operands)
    right = transposed(b, right, matrix_transpose(right.rank))
    query, key = (right, left) if found.keys_first else (left, right)
    if mask and not _fits(mask[0], scores, value):
        query, key = _widened(b, query, key, mask[0])
    op = ops.Attention(found.scale * left_scale * right_scale, zero_nan_rows=guarded is not None, softcap=found.softcap)
    return b.emit(op, query, key, value, *mask)


def _tested_logits(is_seeing: Value) -> Value | None:
    """The `x` of `any(x != -inf)` along its last axis."""
    reduction = is_seeing.producer(ops.ReduceMax)
    if not reduction or reduction.op != ops.ReduceMax((is_seeing.rank - 1,), keepdims=True):
        return None
    negation = reduction.operands[0].producer(ops.Not)
    test = negation.operands[0].producer(ops.Equal) if negation else None
    return test.operands[0] if test and uniform_value(test.operands[1]) == -math.inf else None


@RecognizeAttention.rule(ops.MatMul)
def safe_softmax(node: Node[ops.MatMul], b: Builder) -> Value | None:
    """where(any(s + mask != -inf), softmax(s + mask), 0) @ v = where(max(mask) == -inf, 0, softmax(s + mask) @ v)

    This is PyTorch's attention in Core ATen. Once nothing else reads the scores, the rule above takes it.
    """
    choice = node.operands[0].private_producer(ops.Where)
    if not choice or uniform_value(choice.operands[2]) != 0 or choice.result.type != choice.operands[1].type:
        return None
    is_seeing, weights, _ = choice.operands
    softmax, logits = weights.private_producer(ops.Softmax), _tested_logits(is_seeing)
    if not softmax or softmax.operands[0] is not logits or softmax.op.axis != weights.rank - 1:
        return None
    if logits.producer(ops.MatMul):
        return b.emit(node.op, weights, node.operands[1])
    addition = logits.producer(ops.Add)
    if not addition or not _product(addition.operands[0]) or not (mask := addition.operands[1]).rank:
        return None
    is_blind = b.emit(ops.Equal(), b.emit(ops.ReduceMax((mask.rank - 1,), keepdims=True), mask), -math.inf)
    return b.where(is_blind, 0, b.emit(node.op, weights, node.operands[1]))
