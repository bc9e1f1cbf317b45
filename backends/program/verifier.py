"""The rules of a program."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable

from irc.backends.program import scalars
from irc.backends.program.memory import Lifetimes
from irc.backends.program.scalars import Apply, Element, Position, Scalar
from irc.backends.program.steps import (
    Alloc,
    Branch,
    Call,
    Check,
    Let,
    Loop,
    Map,
    Program,
    Signature,
    Step,
    buffers_read,
    symbols_of,
    symbols_read,
    views_read,
    views_written,
)
from irc.backends.program.text import step_text
from irc.backends.program.views import Buffer, View
from irc.ir import DType, InferenceError, VerificationError
from irc.ir.types import Shape

_Scope = ChainMap[Buffer | str, None]


class _BrokenRuleError(Exception):
    pass


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise _BrokenRuleError(rule)


def verify_program(program: Program) -> None:
    """Raise a `VerificationError` that names the first step that breaks a rule, and the rule."""
    scope: _Scope = ChainMap(dict.fromkeys((*program.inputs, *program.input_symbols)))
    _verify_steps(program.steps, scope)
    try:
        _require_defined([view.buffer for view in program.outputs], scope)
        _require_defined(symbols_of(size for view in program.outputs for size in view.shape), scope)
        _verify_slots(program)
    except _BrokenRuleError as error:
        raise VerificationError(str(error)) from None


def _verify_steps(steps: Iterable[Step], scope: _Scope) -> None:
    for step in steps:
        inner = scope
        if isinstance(step, Loop):
            _verify_steps(step.test, inner := scope.new_child())
        try:
            _verify_step(step, inner)
        except (_BrokenRuleError, InferenceError) as error:
            raise VerificationError(f"{step_text(step)}: {error}") from None
        if isinstance(step, Loop):
            _verify_steps(step.body, inner)
        elif isinstance(step, Branch):
            _verify_steps(step.then, then := scope.new_child())
            _verify_steps(step.otherwise, otherwise := scope.new_child())
            scope.update(dict.fromkeys(then.maps[0].keys() & otherwise.maps[0].keys()))


def _require_defined(used: Iterable[Buffer | str], scope: _Scope) -> None:
    for name in used:
        _require(name in scope or (isinstance(name, Buffer) and name.kind == "weight"), f"{name} is not defined here")


def _verify_step(step: Step, scope: _Scope) -> None:
    _require_defined((*symbols_read(step), *buffers_read(step)), scope)
    for view in views_written(step):
        _require(view.buffer.kind in ("state", "temp", "result"), f"it writes the {view.buffer.kind} {view.buffer}")
        if view.buffer.kind == "result":
            scope[view.buffer] = None
        _require_defined([view.buffer], scope)
    for view in (*views_read(step), *views_written(step)):
        _verify_bounds(view)
    match step:
        case Alloc():
            _require(step.buffer.kind == "temp" and step.buffer.shape is not None, "only a temp has room to allocate")
            scope[step.buffer] = None
        case Let():
            _verify_scalar(step.value, (), DType.INT64)
            scope[step.symbol] = None
        case Check() | Branch() | Loop():
            _verify_scalar(step.condition, (), DType.BOOL)
        case Map():
            shape, reduction = step.out.view.shape, step.reduction
            finds_index = reduction and reduction.kind.startswith("arg")
            _verify_scalar(step.out, shape, DType.INT64 if finds_index else step.body.dtype)
            _verify_scalar(step.body, (*shape, *(reduction.shape if reduction else ())), step.body.dtype)
        case Call() if step.kernel.signature:
            _verify_call(step, step.kernel.signature)


def _verify_bounds(view: View) -> None:
    """As far as they are static. Emitters add checks for the rest."""
    numbers = [n for n in (view.offset, *view.shape, *view.strides) if isinstance(n, int)]
    room = view.buffer.static_bytes
    _require(len(view.shape) == len(view.strides), "a view needs one stride per axis")
    if room and len(numbers) == 1 + 2 * view.rank and all(size > 0 for size in numbers[1 : 1 + view.rank]):
        reaches = [(numbers[1 + axis] - 1) * numbers[1 + view.rank + axis] for axis in range(view.rank)]
        low, high = (numbers[0] + sum(side(reach, 0) for reach in reaches) for side in (min, max))
        _require(low >= 0 and high * view.dtype.numpy.itemsize < room, f"a view reaches outside {view.buffer}")


def _verify_scalar(scalar: Scalar, shape: Shape, dtype: DType) -> None:
    _require(scalar.dtype == dtype, f"expected {dtype}, got {scalar.dtype}")
    for inner in scalars.walk(scalar):
        if isinstance(inner, Element):
            _require(inner.view.shape == shape, f"a view of {inner.view.buffer} lacks the shape {list(shape)}")
            _require(all(subscript.index.dtype.is_integer for subscript in inner.subscripts), "indices are integers")
        elif isinstance(inner, Position):
            _require(len(inner.strides) == len(shape), "a position needs one stride per axis")
        elif isinstance(inner, Apply):
            _require(
                scalars.apply(inner.op, *inner.operands).dtype == inner.dtype, f"{inner.op.name} has another dtype"
            )


def _verify_call(call: Call, signature: Signature) -> None:
    required = [operand for operand in signature.inputs if not operand.optional]
    optional = {operand.name: operand for operand in signature.inputs if operand.optional}
    counts = len(required), len(signature.outputs)
    _require((len(call.inputs), len(call.outputs)) == counts, f"it takes {counts[0]} inputs and {counts[1]} outputs")
    pairs = list(zip((*required, *signature.outputs), (*call.inputs, *call.outputs), strict=True))
    for name, value in call.parameters.items():
        _require(name in optional or name in signature.parameters, f"it has no parameter {name}")
        pairs += [(optional[name], value)] if name in optional else []
    for operand, view in pairs:
        wanted = f"{operand.name} must be {operand.dtype} of rank {operand.rank}, laid out as {operand.layout}"
        _require(isinstance(view, View) and operand.accepts(view), wanted)


def _verify_slots(program: Program) -> None:
    if not program.slots:
        return
    life = Lifetimes.of(program)
    holders: dict[int, Buffer] = {}
    for buffer in sorted(program.slots, key=life.first.__getitem__):
        if earlier := holders.get(program.slots[buffer]):
            # In place, the earlier one is last read by the step after the `Alloc`.
            free_at = life.first[buffer] + (1 if program.overwritten.get(buffer) is earlier else -0.5)
            _require(life.end(earlier) <= free_at, f"{buffer} takes the slot of {earlier}, which is still needed")
        holders[program.slots[buffer]] = buffer
