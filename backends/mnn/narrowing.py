"""Makes int64 arithmetic right on a runtime that has only int32, or refuses it.

Most int64 values provably fit. Of one that may not, MNN holds the low 32 bits, which sums and products get right. They
are all that a valid index or size has. For a comparison or a cast to float, the same arithmetic runs in float32
beside them, and that estimate tells how often they have wrapped. Any other use of such a value is refused.
"""

from __future__ import annotations

import attrs
import numpy as np

from irc.backends.mnn.ops.shape import counts_from_zero
from irc.backends.mnn.tensors import INT32, overflows, value_ranges
from irc.ir import Block, Builder, DType, Gap, Module, Node, Op, TensorType, UnsupportedError, Value, ops
from irc.transforms.base import Analyses, Pass
from irc.transforms.passes.fold_constants import FoldConstants
from irc.transforms.ranges import Interval, copied_operands

_PERIOD = 2.0**32
# A float32 below this is off by less than 2**26, so that a difference of two still tells the right period.
_FINE = 2**50
_ESTIMATED = (ops.Add, ops.Sub, ops.Mul, ops.Neg, ops.ReduceSum, ops.CumSum)
_MODULAR = (*_ESTIMATED, ops.ReduceProd, ops.CumProd, ops.And, ops.Or, ops.Xor, ops.Not)
"""The low bits of their results follow from those of their operands."""
_MODULAR_IN_FIRST = (ops.ShiftLeft, ops.Pow)
_REMEDY = (
    "MNN computes integers in 32 bits. Cast them to int32 in the source if they fit, give dynamic sizes with "
    "--input-shape, or choose another target."
)


@attrs.frozen
class NarrowIntegers(Pass):
    """Rewrites the uses of int64 values that may exceed 32 bits, so that only their low bits are read."""

    name = "narrow-integers"
    automatic = False
    requires = ("pruned",)
    after = ("sink-transposes", "simplify")
    before = ("fuse-activations", "lower")  # decompositions would hide that a value is an index or a size

    def run(self, module: Module, analyses: Analyses) -> bool:
        folded = FoldConstants().run(module, analyses)  # arithmetic on constants needs no narrowing
        narrower = _Narrower(module)
        narrower.visit(module.body)
        if narrower.gaps:
            raise UnsupportedError("the mnn target", narrower.gaps.values(), _REMEDY)
        if narrower.wide:
            module.body.erase_dead_nodes()  # estimates that nothing came to read
        return folded or bool(narrower.wide)


@attrs.frozen
class _Wide:
    """What is known of a value that may not fit in int32."""

    origin: Node[Op]
    """Where it outgrew 32 bits, for messages."""
    range: Interval
    estimate: Value | None
    """The value itself, rounded to float32."""


class _Narrower:
    def __init__(self, module: Module) -> None:
        self.b = Builder(module)
        self.ranges = value_ranges(module)
        self.wide: dict[Value, _Wide] = {}
        self.gaps: dict[Node[Op], Gap] = {}

    def visit(self, block: Block) -> None:
        for node in [*block, block.terminator]:
            with self.b.before(node), self.b.from_source(*node.sources):
                self._visit_node(node)
            for region in node.regions:
                self.visit(region)

    def _visit_node(self, node: Node[Op]) -> None:
        op = node.op
        has_wide_operand = any(x in self.wide for x in node.operands)
        if isinstance(op, ops.Constant):
            self._wrap_constant(node)
        elif isinstance(op, ops.Cast) and node.operands[0].dtype.is_float:
            self._wrap_float(node)
        elif has_wide_operand and (replacement := self._rewritten(node)):
            replacement.name = node.result.name
            node.result.replace_uses_with(replacement)
        else:
            if has_wide_operand:
                self._check_operands(node)
            for result in filter(self._outgrows, node.results):
                self._note_result(node, result)

    def _outgrows(self, x: Value) -> bool:
        return x.dtype == DType.INT64 and not self._range(x).within(INT32)

    def _range(self, x: Value) -> Interval:
        return self.wide[x].range if x in self.wide else self.ranges[x]

    def _refuse(self, origin: Node[Op], use: str) -> None:
        source = origin.sources[-1] if origin.sources else origin.results[0].name
        self.gaps.setdefault(origin, Gap(origin.op.name, source, f"its int64 result may exceed 32 bits, {use}"))

    def _wrap_constant(self, node: Node[Op]) -> None:
        value = node.result
        if value.const is None or not self._outgrows(value):
            return
        low_bits = self.b.const(value.const.astype(np.int32), DType.INT64)
        self.wide[low_bits] = _Wide(node, self.ranges[value], self.b.const(value.const, DType.FLOAT32))
        clamped = self.b.const(value.const.clip(*INT32.ends), DType.INT64) if overflows(value.const) else value
        for user, position in list(value.uses):
            uses = user.result.uses if isinstance(user.op, ops.Concat) else [(user, position)]
            user.set_operand(position, clamped if all(_is_clamped(*use) for use in uses) else low_bits)

    def _wrap_float(self, node: Node[Op]) -> None:
        """The runtime's own cast gives no particular value beyond int32."""
        b, (x,) = self.b, node.operands
        if not self._outgrows(node.result):
            return
        x = b.cast(x, DType.FLOAT32)
        rest = b.emit(ops.Rem(), x, _PERIOD)
        rest = b.where(b.emit(ops.GreaterEqual(), rest, _PERIOD / 2), b.sub(rest, _PERIOD), rest)
        rest = b.where(b.emit(ops.Less(), rest, -_PERIOD / 2), b.add(rest, _PERIOD), rest)
        low_bits = b.cast(b.cast(rest, DType.INT32), DType.INT64)
        # The source defines no value beyond int64, so room may be left for the sums that follow.
        reach = self.ranges[node.result] & Interval(-(2**62), 2**62)
        self.wide[low_bits] = _Wide(node, reach, self._refined(low_bits, x))
        node.result.replace_uses_with(low_bits)

    def _check_operands(self, node: Node[Op]) -> None:
        copied = copied_operands(node)
        for position, x in enumerate(node.operands):
            if (wide := self.wide.get(x)) is None:
                continue
            if _is_clamped(node, position) and wide.estimate:
                node.set_operand(position, self._clamped(x, wide.estimate))
            elif _is_clamped(node, position) or not (copied or _reads_low_bits(node, position)):
                is_yielded = not node.results or node.regions
                self._refuse(wide.origin, "and it is an output" if is_yielded else f"and {node.op.name} reads it")

    def _note_result(self, node: Node[Op], result: Value) -> None:
        op, wide = node.op, [self.wide[x] for x in node.operands if x in self.wide]
        if isinstance(op, ops.Concat) and not wide:
            return  # bounds of a slice, among which a constant stands for "no limit"
        origin = wide[0].origin if wide else node
        # Dividing or negating the lowest int32 wraps as it should.
        wraps = isinstance(op, (*_MODULAR, *_MODULAR_IN_FIRST, ops.Abs, ops.FloorDiv, ops.TruncDiv))
        if not wraps and not copied_operands(node) and not node.regions:
            self._refuse(origin, f"and {op.name} reads it" if wide else "which MNN cannot compute")
        reach = self._reach(node, result)
        self.wide[result] = _Wide(origin, reach, self._estimate(node, result, reach))

    def _reach(self, node: Node[Op], result: Value) -> Interval:
        """The result's range. That of a cast from floats is tighter here than the analysis found."""
        if isinstance(node.op, ops.Add | ops.Sub):
            a, b = map(self._range, node.operands)
            return a + b if isinstance(node.op, ops.Add) else a - b
        if copied := [self._range(node.operands[position]) for position in copied_operands(node)]:
            return Interval.around([0, *(end for part in copied for end in part.ends)])
        return self.ranges[result]

    def _estimate(self, node: Node[Op], result: Value, reach: Interval) -> Value | None:
        op, positions = node.op, copied_operands(node)
        if not positions:
            if not isinstance(op, _ESTIMATED) or reach.magnitude >= 2**63:  # it may wrap in the source too
                return None
            if isinstance(op, ops.Add | ops.Sub) and self._may_cancel(*node.operands):
                return None
            if isinstance(op, ops.ReduceSum | ops.CumSum) and node.operands[0] in self.wide:
                return None
        operands = list(node.operands)
        for position in positions or range(len(operands)):
            if (estimate := self._as_float(operands[position])) is None:
                return None
            operands[position] = estimate
        estimate = self.b.emit_all(op, *operands)[node.results.index(result)]
        if positions:
            return estimate
        # The low bits come from a copy, which can stand before the node as the estimate does.
        return self._refined(self.b.emit(op, *node.operands), estimate)

    def _may_cancel(self, a: Value, b: Value) -> bool:
        return min(self._range(a).magnitude, self._range(b).magnitude) > _FINE

    def _as_float(self, x: Value) -> Value | None:
        if not isinstance(x.type, TensorType):
            return None
        return self.wide[x].estimate if x in self.wide else self.b.cast(x, DType.FLOAT32)

    def _refined(self, x: Value, rough: Value) -> Value:
        """`x` as float32, from its low bits and a value that is off by less than half a period."""
        b = self.b
        low = b.cast(b.cast(x, DType.INT32), DType.FLOAT32)
        periods = b.emit(ops.Floor(), b.add(b.div(b.sub(rough, low), _PERIOD), 0.5))
        return b.add(low, b.mul(periods, _PERIOD))

    def _clamped(self, x: Value, estimate: Value) -> Value:
        b = self.b
        beyond = b.where(b.emit(ops.Greater(), estimate, 0), np.int32(INT32.high), np.int32(-INT32.high))
        fits = b.emit(ops.Less(), b.emit(ops.Abs(), estimate), _PERIOD / 2)
        return b.cast(b.where(fits, b.cast(x, DType.INT32), beyond), DType.INT64)

    def _rewritten(self, node: Node[Op]) -> Value | None:
        """The result of an op that reads whole values, computed from their estimates."""
        b, op = self.b, node.op
        if isinstance(op, ops.Cast) and not op.dtype.is_integer:
            estimate = self._as_float(node.operands[0])
            return None if op.dtype == DType.FLOAT64 else estimate and b.cast(estimate, op.dtype)
        if not isinstance(op, ops.Comparison | ops.Min | ops.Max | ops.Relu | ops.Abs):
            return None
        x, y = node.operands if len(node.operands) == 2 else (node.operands[0], b.const(0, DType.INT64))
        rough_x, rough_y = self._as_float(x), self._as_float(y)
        if rough_x is None or rough_y is None or self._may_cancel(x, y):
            return None
        difference = self._refined(b.sub(x, y), b.sub(rough_x, rough_y))
        if isinstance(op, ops.Comparison):
            return b.emit(op, difference, 0)
        if isinstance(op, ops.Abs):
            y, rough_y = b.emit(ops.Neg(), x), b.emit(ops.Neg(), rough_x)
        takes_x = b.emit(ops.Less() if isinstance(op, ops.Min) else ops.Greater(), difference, 0)
        chosen, reach = b.where(takes_x, x, y), self.ranges[node.result]
        self.ranges.assume(chosen, reach)
        if not reach.within(INT32):
            origin = self.wide[x if x in self.wide else y].origin
            largest = max(self._range(operand).magnitude for operand in node.operands)
            self.wide[chosen] = _Wide(origin, reach & Interval(-largest, largest), b.where(takes_x, rough_x, rough_y))
        return chosen


def _is_clamped(node: Node[Op], position: int) -> bool:
    """Whether the operand is a bound, for which all values beyond any size mean the same."""
    if isinstance(node.op, ops.Range):
        return position == 1 and counts_from_zero(node)
    is_limit = isinstance(node.op, ops.NonMaxSuppression | ops.SoftNonMaxSuppression) and position == 2
    return is_limit or (isinstance(node.op, ops.Slice) and position > 0)


def _reads_low_bits(node: Node[Op], position: int) -> bool:
    op = node.op
    if isinstance(op, ops.Cast):
        return op.dtype.is_integer
    if isinstance(op, _MODULAR_IN_FIRST):
        return position == 0
    if isinstance(op, ops.Resize | ops.TopK | ops.ScatterND | ops.ScatterElements):
        return position == 1  # sizes or indices
    return isinstance(op, (*_MODULAR, ops.Shape, ops.Cropping))
