"""Range analysis: an interval that holds every element of each value, on every run that succeeds. NaN is left out."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping

import attrs
import numpy as np

from irc.ir import Block, Dim, DType, Module, Node, Op, TensorType, Value, dims, ops
from irc.ir.constant import compact

# Reading larger float constants would cost time, and weights bound nothing of interest.
_MAX_READ_FLOATS = 2**12
# Subsets of a tensor's dynamic sizes are enumerated, so their number must stay small.
_MAX_FACTORS = 6
_COPIES_FIRST_OPERAND = (
    *(ops.Identity, ops.Guard, ops.Reshaping, ops.Transpose, ops.Expand, ops.Tile, ops.Split, ops.Slice),
    *(ops.Gather, ops.GatherElements, ops.GatherND, ops.DepthToSpace, ops.SpaceToDepth),
    *(ops.SpaceToBatch, ops.BatchToSpace, ops.SequenceAt, ops.SequenceSplit, ops.SequenceConcat),
)


@attrs.frozen
class Interval:
    low: float
    high: float

    @classmethod
    def around(cls, numbers: Iterable[float]) -> Interval:
        numbers = list(numbers)
        if any(math.isnan(number) for number in numbers):
            return cls(-math.inf, math.inf)
        return cls(min(numbers), max(numbers))

    @classmethod
    def of(cls, dtype: DType) -> Interval:
        """All values of a dtype."""
        if dtype == DType.BOOL:
            return cls(0, 1)
        return cls(*dtype.limits) if dtype.is_integer else cls(-math.inf, math.inf)

    @property
    def ends(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def magnitude(self) -> float:
        return max(abs(self.low), abs(self.high))

    def within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    def __contains__(self, number: float) -> bool:
        return self.low <= number <= self.high

    def __or__(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def __and__(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def __add__(self, other: Interval) -> Interval:
        return Interval.around([self.low + other.low, self.high + other.high])

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    def __sub__(self, other: Interval) -> Interval:
        return self + -other

    def __mul__(self, other: Interval) -> Interval:
        return Interval.around(a * b if a and b else 0 for a in self.ends for b in other.ends)


_ZERO = Interval(0, 0)


def copied_operands(node: Node[Op]) -> list[int]:
    """For an op that only moves or selects elements, the positions of the operands that they come from."""
    op, count = node.op, len(node.operands)
    if isinstance(op, _COPIES_FIRST_OPERAND):
        return [0]
    if isinstance(op, ops.Concat | ops.SequenceOf):
        return list(range(count))
    if isinstance(op, ops.Where):
        return [1, 2]
    if isinstance(op, ops.Pad) or (isinstance(op, ops.ScatterND | ops.ScatterElements) and op.reduction == "none"):
        return [0, 2] if count > 2 else [0]
    return []


class Ranges:
    """`ranges[value]` is the value's interval.

    No tensor may have more than `most_elements`, and no loop may run more often. `held` narrows dtypes to what a
    target holds of them, which then bounds the inputs, the extreme of no elements, and the state of loops. The last is
    a hypothesis that lets each region be visited once: the caller must check each loop's operands and yields.
    """

    def __init__(self, module: Module, most_elements: int, held: Mapping[DType, Interval] | None = None) -> None:
        self._most_elements, self._held = most_elements, held or {}
        self._largest_products = _largest_products(module, most_elements)
        self._known = {x: self._limits(x.dtype) for x in module.body.arguments}
        self._visit(module.body)

    def __getitem__(self, value: Value) -> Interval:
        if value not in self._known:
            self._known[value] = _of_constant(value)
        return self._known[value]

    def assume(self, value: Value, interval: Interval) -> None:
        """Give its range to a value that was added after the analysis."""
        self._known[value] = interval

    def size(self, size: Dim) -> Interval:
        """The range of a formula of sizes."""
        if isinstance(size, int):
            return Interval(size, size)
        total = _ZERO
        for monomial, factor in size.terms:
            term = functools.reduce(Interval.__mul__, map(self._factor, monomial), Interval(1, 1))
            largest = self._largest_products.get(monomial, math.inf)
            total += (term & Interval(-math.inf, largest)) * Interval(factor, factor)
        return total

    def count(self, x: Value, axes: Iterable[int]) -> Interval:
        """How many elements some axes of a tensor span."""
        return self.size(dims.product(x.shape[axis] for axis in axes)) & Interval(0, self._most_elements)

    def _limits(self, dtype: DType) -> Interval:
        return self._held.get(dtype, Interval.of(dtype))

    def _factor(self, atom: dims.Atom) -> Interval:
        largest = self._largest_products.get((atom,), self._most_elements if not atom.arguments else math.inf)
        # No function of sizes exceeds all of its arguments in magnitude.
        reach = max((self.size(argument).magnitude for argument in atom.arguments), default=math.inf)
        return Interval(max(atom.low, -reach), min(atom.high, reach, largest))

    def _visit(self, block: Block) -> None:
        for node in block:
            if isinstance(node.op, ops.While):
                self._visit_loop(node)
            elif isinstance(node.op, ops.If):
                for region in node.regions:
                    self._visit(region)
                branches = (region.results for region in node.regions)
                for result, then, otherwise in zip(node.results, *branches, strict=True):
                    self._known[result] = self[then] | self[otherwise]
            elif not isinstance(node.op, ops.Constant):
                for result in node.results:
                    self._known[result] = self._result(node, result)

    def _visit_loop(self, node: Node[Op]) -> None:
        test, body = node.regions
        for slot, state in enumerate(body.arguments):
            self._known[state] = self._counter(node, slot) or self._limits(state.dtype)
        self._visit(body)
        for first, following, *readers in zip(node.operands, body.results, test.arguments, node.results, strict=True):
            self._known.update(dict.fromkeys(readers, self[first] | self[following]))
        self._visit(test)

    def _counter(self, node: Node[Op], slot: int) -> Interval | None:
        """The range, inside the body, of a state that each iteration changes by a constant or by a flag."""
        test, body = node.regions
        state, update = body.arguments[slot], body.results[slot].producer(ops.Add, ops.Sub)
        if not update or not state.dtype.is_integer or update.operands[0] is not state:
            return None
        change = update.operands[1]
        is_flag = (cast := change.producer(ops.Cast)) and cast.operands[0].dtype == DType.BOOL
        if change.const is None and not is_flag:
            return None
        step = Interval(0, 1) if is_flag else self[change]
        step = -step if isinstance(update.op, ops.Sub) else step
        reach = self[node.operands[slot]] + step * Interval(0, self._most_elements)
        if step.low >= 0:
            reach &= Interval(-math.inf, max(self._limit(test.arguments[slot], test.results[0]) - 1, reach.low))
        return reach if (reach + step).within(Interval.of(state.dtype)) else None

    def _limit(self, counter: Value, condition: Value) -> float:
        """What a counter is below whenever the loop's condition holds."""
        both = condition.producer(ops.And)
        comparisons = [part.producer(ops.Less) for part in (both.operands if both else [condition])]
        limits = [less.operands[1] for less in comparisons if less and less.operands[0] is counter]
        return min((self[x].high for x in limits if x in self._known or x.const is not None), default=math.inf)

    def _result(self, node: Node[Op], result: Value) -> Interval:
        whole = Interval.of(result.dtype)
        if result.dtype.numpy.kind == "c":
            return whole
        found = self._transfer(node, result) or whole
        if (sizes := result.contents) is not None and sizes.size and all(size is not None for size in sizes.flat):
            by_formula = functools.reduce(Interval.__or__, map(self.size, sizes.flat))
            found = by_formula & found if found.within(whole) else by_formula
        return found if found.within(whole) else whole  # integers wrap

    def _transfer(self, node: Node[Op], result: Value) -> Interval | None:
        op, operands = node.op, node.operands
        if positions := copied_operands(node):
            copied = functools.reduce(Interval.__or__, (self[operands[position]] for position in positions))
            return copied | _ZERO if isinstance(op, ops.Pad) and len(operands) == 2 else copied
        if isinstance(op, ops.TopK | ops.Unique) and result is node.results[0]:
            return self[operands[0]]
        if isinstance(op, _COUNTS) and result.dtype == DType.INT64:
            return self._positions(node)
        if isinstance(op, ops.Reduce | ops.CumSum):
            return self._reduced(node)
        if isinstance(op, ops.Convolution | ops.Dense) and op.activation != "none":
            return Interval(0, math.inf)
        if isinstance(op, ops.ScatterND | ops.ScatterElements) and result.dtype.is_integer:
            return self._scattered(op.reduction, operands[0], operands[2])
        if isinstance(op, ops.Range) and result.dtype.is_integer:
            start, stop, step = (self[x] for x in operands)
            return (start | stop) & (start + step * Interval(0, self._most_elements))
        if isinstance(op, ops.Cast):
            return _converted(self[operands[0]], op.dtype)
        if isinstance(op, ops.Clip):
            return _rounded(Interval(op.low, op.high), result.dtype)
        rule = _RULES.get(type(op)) or (_INTEGER_RULES.get(type(op)) if result.dtype.is_integer else None)
        found = rule(*(self[x] for x in operands)) if rule else None
        return found and _rounded(found, result.dtype)

    def _scattered(self, reduction: str, x: Value, updates: Value) -> Interval | None:
        if reduction == "add":
            return self[x] + self[updates] * Interval(0, self.count(updates, range(updates.rank)).high)
        return None if reduction == "mul" else self[x] | self[updates]

    def _positions(self, node: Node[Op]) -> Interval:
        """The range of a result that counts, or points to, the elements of the node's operands."""
        tensors = [x for x in node.operands if isinstance(x.type, TensorType)]
        if isinstance(node.op, ops.SequenceLength | ops.Unique):
            return Interval(0, self._most_elements)
        return Interval(0, max((self.count(x, [axis]).high for x in tensors for axis in range(x.rank)), default=0))

    def _reduced(self, node: Node[Op]) -> Interval | None:
        op, (x,) = node.op, node.operands
        assert isinstance(op, ops.Reduce | ops.CumSum)
        count = self.count(x, op.axes if isinstance(op, ops.Reduce) else [op.axis])
        if isinstance(op, ops.ReduceMax | ops.ReduceMin):
            limits = self._limits(x.dtype)
            of_nothing = limits.low if isinstance(op, ops.ReduceMax) else limits.high
            return self[x] if count.low else self[x] | Interval(of_nothing, of_nothing)
        if not x.dtype.is_integer:
            return None
        if isinstance(op, ops.ReduceProd):
            return _power(self[x], count)
        return self[x] | _ZERO if isinstance(op, ops.ReduceMean) else self[x] * Interval(0, count.high)


def _largest_products(module: Module, most_elements: int) -> dict[dims.Monomial, int]:
    """How large each product of sizes can be, given the tensors whose element counts it divides."""
    values = [*module.body.arguments, *(result for node in module.walk() for result in node.results)]
    largest: dict[dims.Monomial, int] = {}
    for shape in {x.shape for x in values if isinstance(x.type, TensorType) and x.static_shape is None}:
        simple = [size for size in shape if isinstance(size, int) or len(size.terms) == 1]
        count = dims.product(simple)
        if isinstance(count, int) or len(count.terms[0][0]) > _MAX_FACTORS:
            continue
        ((monomial, factor),) = count.terms
        for length in range(1, len(monomial) + 1):
            for part in itertools.combinations(monomial, length):
                largest[part] = min(largest.get(part, most_elements), most_elements // abs(factor))
    return largest


def _of_constant(value: Value) -> Interval:
    stored = None if value.const is None else compact(value.const)
    if stored is None or stored.dtype.kind == "c" or (stored.dtype.kind == "f" and stored.size > _MAX_READ_FLOATS):
        return Interval.of(value.dtype)
    return Interval.around([stored.min().item(), stored.max().item()]) if stored.size else _ZERO


def _rounded(exact: Interval, dtype: DType) -> Interval:
    """Rounding keeps the order of numbers, so that of the ends bounds that of all between."""
    if not dtype.is_float:
        return exact
    if dtype.is_carried:
        return Interval.of(dtype)
    with np.errstate(over="ignore"):
        return Interval(*np.array(exact.ends, float).astype(dtype.numpy).tolist())


def _converted(x: Interval, dtype: DType) -> Interval | None:
    if dtype.is_integer:
        return Interval(*map(math.trunc, x.ends)) if math.isfinite(x.magnitude) else None
    return _rounded(x, dtype) if dtype.is_float else None


def _outward(x: Interval) -> Interval:
    return Interval(math.floor(x.low), math.ceil(x.high)) if math.isfinite(x.magnitude) else x


def _divided(a: Interval, b: Interval) -> Interval | None:
    return None if 0 in b else Interval.around(x / y for x in a.ends for y in b.ends)


def _quotient(a: Interval, b: Interval) -> Interval:
    """Rounded either way. Division by zero gives 0."""
    if b.low < 0:
        return a | -a
    divisors = max(b.low, 1), max(b.high, 1)
    return _ZERO | Interval.around(end for x in a.ends for y in divisors for end in (x // y, -(-x // y)))


def _power(base: Interval, exponent: Interval) -> Interval | None:
    if base.magnitude > 1 and exponent.high > 64:
        return None
    largest = max(base.magnitude, 1) ** min(max(exponent.high, 0), 64)
    return Interval(-largest if base.low < 0 else 0, largest)


def _bitwise(a: Interval, b: Interval) -> Interval:
    """No bit is set above those of the operands, sign bits aside."""
    both = a | b
    top: int = 2 ** int(max(both.high, -both.low - 1)).bit_length()
    return Interval(-top if both.low < 0 else 0, top - 1)


def _masked(a: Interval, b: Interval) -> Interval:
    masks = [x.high for x in (a, b) if x.low >= 0]
    return Interval(0, min(masks)) if masks else _bitwise(a, b)


_COUNTS = (
    *(ops.Shape, ops.SequenceLength, ops.ArgReduce, ops.NonZero, ops.TopK, ops.Unique),
    *(ops.NonMaxSuppression, ops.SoftNonMaxSuppression),
)
_RULES: dict[type[Op], Callable[..., Interval | None]] = {
    ops.Add: Interval.__add__,
    ops.Sub: Interval.__sub__,
    ops.Mul: Interval.__mul__,
    ops.Neg: Interval.__neg__,
    ops.Div: _divided,
    ops.Min: lambda a, b: Interval(min(a.low, b.low), min(a.high, b.high)),
    ops.Max: lambda a, b: Interval(max(a.low, b.low), max(a.high, b.high)),
    ops.Relu: lambda x: Interval(max(x.low, 0), max(x.high, 0)),
    ops.Abs: lambda x: Interval(0, x.magnitude),
    ops.MaxPool: lambda x: x,
    **dict.fromkeys((ops.Floor, ops.Ceil, ops.Round), _outward),
    **dict.fromkeys((ops.Sign, ops.Tanh, ops.Sin, ops.Cos), lambda x: Interval(-1, 1)),
    **dict.fromkeys((ops.Sigmoid, ops.HardSigmoid, ops.Softmax), lambda x: Interval(0, 1)),
    # Each has its minimum above -1.
    **dict.fromkeys((ops.Silu, ops.HardSwish, ops.Gelu), lambda x: Interval(-1, math.inf)),
}
_INTEGER_RULES: dict[type[Op], Callable[..., Interval | None]] = {
    ops.FloorDiv: _quotient,
    ops.TruncDiv: _quotient,
    ops.Mod: lambda a, b: Interval(min(b.low + 1, 0), max(b.high - 1, 0)),
    ops.Rem: lambda a, b: (a | _ZERO) & Interval(-b.magnitude, b.magnitude),
    ops.Pow: _power,
    ops.Not: lambda x: Interval(-1, -1) - x,
    ops.And: _masked,
    ops.Or: _bitwise,
    ops.Xor: _bitwise,
    ops.ShiftLeft: lambda x, bits: x * Interval(0, 2 ** min(max(bits.high, 0), 64)),
    ops.ShiftRight: lambda x, bits: x | _ZERO,
    ops.SequenceEmpty: lambda: _ZERO,
    ops.SequenceInsert: lambda sequence, element, *_: sequence | element,
    ops.SequenceErase: lambda sequence, _: sequence,
}
