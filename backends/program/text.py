"""A program as text, in Python's syntax. `parser.py` reads it back. It is for tests and tracing, and is not stored."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from irc.backends.program.scalars import Apply, Count, Element, Number, Position, Scalar, Size
from irc.backends.program.steps import (
    Alloc,
    Branch,
    Call,
    Check,
    KernelSpec,
    Let,
    Loop,
    Map,
    Parameter,
    Program,
    Step,
)
from irc.backends.program.views import Buffer, View
from irc.ir import Op

_INDENT = "    "


def program_text(program: Program) -> str:
    parameters = ", ".join(
        f"{buffer}: state({_type(buffer)})" if buffer.kind == "state" else f"{buffer}: {_type(buffer)}"
        for buffer in program.inputs
    )
    declared = [buffer for buffer in program.buffers() if buffer.kind in ("weight", "result")]
    lines = [f"{buffer} = {buffer.kind}({_type(buffer)}{_placement(buffer, program)})" for buffer in declared]
    lines += [*_lines(program.steps, program), f"return {', '.join(map(_view, program.outputs))}"]
    return "\n".join([f"def program({parameters}):", *(_INDENT + line for line in lines)]) + "\n"


def _lines(steps: Iterable[Step], program: Program) -> Iterator[str]:
    def indented(body: list[Step], otherwise: str = "pass") -> list[str]:
        return [_INDENT + line for line in list(_lines(body, program)) or [otherwise] if line]

    comment = ""
    for step in steps:
        if step.comment not in ("", comment):
            yield f"# {step.comment if step.comment.isprintable() else ascii(step.comment)}"
        comment = step.comment
        if isinstance(step, Branch):
            yield from (f"{step_text(step)}:", *indented(step.then), "else:", *indented(step.otherwise))
        elif isinstance(step, Loop):
            yield from ("while True:", *indented(step.test, ""), _INDENT + step_text(step), *indented(step.body, ""))
        elif isinstance(step, Alloc):
            yield f"{step.buffer} = temp({_type(step.buffer)}{_placement(step.buffer, program)})"
        else:
            yield step_text(step)


def step_text(step: Step) -> str:
    """One line, without any bodies."""
    match step:
        case Alloc():
            return f"{step.buffer} = temp({_type(step.buffer)})"
        case Let():
            return f"{step.symbol} = let({_scalar(step.value)})"
        case Check():
            return f"assert {_scalar(step.condition)}, {json.dumps(step.message)}"
        case Map() if step.reduction:
            arguments = f'"{step.reduction.kind}", {list(step.reduction.shape)}, {_scalar(step.body)}'
            return f"{_scalar(step.out)} = reduce({arguments})"
        case Map():
            return f"{_scalar(step.out)} = map({_scalar(step.body)})"
        case Call():
            arguments = ", ".join([*map(_parameter, step.inputs), *_keywords(step.parameters)])
            return f"{', '.join(map(_view, step.outputs))} = call.{step.kernel.name}({arguments})"
        case Branch():
            return f"if {_scalar(step.condition)}"
        case Loop():
            return f"if not {_scalar(step.condition)}: break"


def _type(buffer: Buffer) -> str:
    sizes = "..." if buffer.shape is None else ", ".join(map(str, buffer.shape)) or "()"
    return f"{buffer.dtype}[{sizes}]"


def _placement(buffer: Buffer, program: Program) -> str:
    places = {"slot": program.slots.get(buffer), "over": program.overwritten.get(buffer)}
    return "".join(f", {name}={place}" for name, place in places.items() if place is not None)


def _view(view: View) -> str:
    return (
        str(view.buffer) if view.is_whole else f"{view.buffer}[{view.offset}, {list(view.shape)}, {list(view.strides)}]"
    )


def _keywords(parameters: dict[str, Parameter]) -> list[str]:
    return [f"{name}={_parameter(value)}" for name, value in parameters.items()]


def _parameter(value: Parameter) -> str:
    match value:
        case View():
            return _view(value)
        case Op():
            return f"op.{_op_name(value)}({', '.join(_keywords(value.attributes()))})"
        case KernelSpec():
            return f"call.{value.name}"
        case tuple():
            return f"({', '.join(map(_parameter, value))}{',' * (len(value) == 1)})"
        case str():
            return json.dumps(value)
    return repr(value)


def _op_name(op: Op) -> str:
    return op.name + "_" * (op.name in ("and", "or", "not"))


def _scalar(scalar: Scalar) -> str:
    match scalar:
        case Number(value, dtype):
            return f"{dtype}({value!r})"
        case Size(dim):
            return f"size({dim})"
        case Count(shape):
            return f"count({list(shape)})"
        case Position(strides):
            return f"position({list(strides)})"
        case Element(view, subscripts):
            return _view(view) + "".join(f"[{_scalar(s.index)} : {s.size} : {s.stride}]" for s in subscripts)
        case Apply(op, operands):
            return f"op.{_op_name(op)}({', '.join([*map(_scalar, operands), *_keywords(op.attributes())])})"
