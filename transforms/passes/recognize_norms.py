"""Recognition of norms that exporters write in reductions and arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import attrs

from irc.ir import Builder, Node, Op, Value, dims, ops
from irc.transforms.algebra import ARITHMETIC, Expansion, Term, is_close, leaves, term
from irc.transforms.base import Numerics, define_pass
from irc.transforms.match import broadcasts_into, uniform_value, with_constant
from irc.transforms.triggered import TriggeredPass


@define_pass("recognize-norms")
class RecognizeNorms(TriggeredPass):
    """Finds layer, instance and RMS norms. `fold-affine` then moves their scale and bias into them."""

    numerics = Numerics.REASSOCIATING
    group = "simplify"
    triggers = (ops.ReduceMean, ops.ReduceSum)
    requires = ("pruned",)
    after = ("cse",)


@attrs.frozen
class _Statistics:
    x: Value
    axes: tuple[int, ...]
    mean: Value | None
    """None for an RMS norm."""


def _squared(value: Value) -> Value | None:
    """The `x` of `x * x` or `x ** 2`."""
    if product := value.producer(ops.Mul):
        return product.operands[0] if product.operands[0] is product.operands[1] else None
    power = value.producer(ops.Pow)
    if power and uniform_value(power.operands[1]) == 2 and power.operands[0].type == value.type:
        return power.operands[0]
    return None


def _is_mean_of(value: Value | None, x: Value, axes: tuple[int, ...]) -> bool:
    mean = value.producer(ops.ReduceMean) if value else None
    return mean is not None and mean.op.keepdims and set(mean.op.axes) == set(axes) and mean.operands[0] is x


def _statistics(variance: Value) -> Iterator[_Statistics]:
    """The readings of mean(x ** 2) and of mean(x ** 2) - mean(x) ** 2, where x may itself be centred."""
    if clamp := variance.producer(ops.Relu):
        variance = clamp.operands[0]
    difference = variance.producer(ops.Sub)
    moment = (difference.operands[0] if difference else variance).producer(ops.ReduceMean)
    if not moment or not moment.op.keepdims or not (x := _squared(moment.operands[0])):
        return
    axes, mean = tuple(sorted(moment.op.axes)), _squared(difference.operands[1]) if difference else None
    if difference and not _is_mean_of(mean, x, axes):
        return
    if centring := x.producer(ops.Sub):
        for source, centre in (centring.operands, centring.operands[::-1]):
            if _is_mean_of(centre, source, axes):
                yield _Statistics(source, axes, centre)
    yield _Statistics(x, axes, mean)


def _variance_and_epsilon(value: Value) -> tuple[Value, float]:
    operands = with_constant(shift) if (shift := value.producer(ops.Add)) else None
    epsilon = uniform_value(operands[1]) if operands and broadcasts_into(operands[1], operands[0]) else None
    return (operands[0], epsilon) if operands and epsilon is not None and epsilon >= 0 else (value, 0)


def _depends_on(unknowns: set[Value], value: Value, depth: int = 4) -> bool:
    """Whether `value` is short arithmetic on any of the unknowns."""
    if not depth or value in unknowns or not value.node or not isinstance(value.node.op, ARITHMETIC):
        return False
    return any(x in unknowns or _depends_on(unknowns, x, depth - 1) for x in value.node.operands)


def _product(b: Builder, factors: Term, coefficient: float) -> Value | float:
    """A term of one factor at most."""
    if not factors:
        return coefficient
    ((value, power),) = factors
    return b.div(coefficient, value) if power < 0 else value if coefficient == 1 else b.mul(value, coefficient)


def _as_norm(b: Builder, node: Node[Op], root: Node[Op], found: _Statistics, epsilon: float) -> Value | None:
    if found.x.type != node.result.type:
        return None
    x, deviation = found.x, (root.result, 1 if isinstance(root.op, ops.Rsqrt) else -1)
    unknowns = {x, root.result, found.mean or x}
    expansion = Expansion(functools.partial(_depends_on, unknowns))
    terms = expansion.of_node(node)
    scaled = next((factors for factors in terms if {(x, 1), deviation} <= set(factors)), None)
    if scaled is None or not expansion.opened.issuperset(root.result.users):
        return None
    gain, coefficient = tuple(factor for factor in scaled if factor[0] not in unknowns), terms.pop(scaled)
    if len(gain) > 1 or len(scaled) != len(gain) + 2:
        return None
    if found.mean and not is_close(terms.pop(term(found.mean, deviation, *gain), 0), -coefficient, x.dtype):
        return None
    if len(terms) > 1 or any(len(factors) > 1 or unknowns.intersection(dict(factors)) for factors in terms):
        return None
    result = b.emit((ops.LayerNorm if found.mean else ops.RmsNorm)(found.axes, epsilon), x)
    if gain or coefficient != 1:
        result = b.mul(result, _product(b, gain, coefficient))
    for bias, weight in terms.items():
        result = b.add(result, _product(b, bias, weight))
    return result if result.type == x.type else None


@RecognizeNorms.rule(ops.Mul, ops.Div, ops.Add, ops.Sub)
def norm(node: Node[Op], b: Builder) -> Value | None:
    """(x - mean) / sqrt(variance + epsilon) * g + c = layer_norm(x) * g + c, multiplied out or not."""
    if not node.result.dtype.is_float:
        return None
    for root in dict.fromkeys(leaf for leaf in leaves(node, 5) if isinstance(leaf.op, ops.Sqrt | ops.Rsqrt)):
        variance, epsilon = _variance_and_epsilon(root.operands[0])
        for found in _statistics(variance):
            if result := _as_norm(b, node, root, found, epsilon):
                return result
    return None


@RecognizeNorms.rule(ops.Mul, ops.Div)
def mean(node: Node[Op], b: Builder) -> Value | None:
    """reduce_sum(x) / count = reduce_mean(x)"""
    total, constant = node.operands
    reduction, number = total.private_producer(ops.ReduceSum), uniform_value(constant)
    if not reduction or not number or not total.dtype.is_float or not broadcasts_into(constant, total):
        return None
    (x,) = reduction.operands
    count = dims.product(x.shape[axis] for axis in reduction.op.axes)
    if not isinstance(count, int) or not is_close(count, number if node.op == ops.Div() else 1 / number, x.dtype):
        return None
    return b.emit(ops.ReduceMean(reduction.op.axes, reduction.op.keepdims), x)


@RecognizeNorms.rule(ops.Pow)
def power_is_root(node: Node[ops.Pow], b: Builder) -> Value | None:
    """(variance + epsilon) ** 0.5 = sqrt(variance + epsilon), and likewise for -0.5."""
    x, exponent = node.operands
    power = uniform_value(exponent)
    if power not in (0.5, -0.5) or x.type != node.result.type or not any(_statistics(_variance_and_epsilon(x)[0])):
        return None
    return b.emit(ops.Sqrt() if power == 0.5 else ops.Rsqrt(), x)
