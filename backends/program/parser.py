"""Reads what `text.py` prints. Nothing in the text is executed."""

from __future__ import annotations

import ast
import math
import operator
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

import attrs

from irc.backends.program.scalars import Count, Element, Number, Position, Scalar, Size, Subscript, apply
from irc.backends.program.steps import Alloc, Branch, Call, Check, KernelSpec, Let, Loop, Map, Program, Reduction, Step
from irc.backends.program.views import Buffer, View
from irc.ir import DType, InferenceError, Op, ParseError, dims
from irc.ir.op import registered_ops

_ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}
_SIZE_SCALARS: dict[str, Callable[[Any], Scalar]] = {"size": Size, "count": Count, "position": Position}


def parse_program(text: str, kernels: Iterable[KernelSpec] = ()) -> Program:
    """A kernel that is not among `kernels` gets a spec without a signature. Weights hold nothing."""
    parser = _Parser({kernel.name: kernel for kernel in kernels})
    try:
        return parser.read(ast.parse(textwrap.dedent(text)))
    except (SyntaxError, KeyError, TypeError, ValueError, InferenceError) as error:
        raise ParseError(f"not a program: {error}") from None


@attrs.define
class _Parser:
    kernels: dict[str, KernelSpec]
    buffers: dict[str, Buffer] = attrs.Factory(dict)
    program: Program = attrs.Factory(lambda: Program([], [], []))

    def read(self, tree: ast.Module) -> Program:
        match tree.body:
            case [ast.FunctionDef(args=ast.arguments(args=inputs), body=[*body, ast.Return(ast.expr() as results)])]:
                self.program.inputs = [self.declare(argument.arg, "input", argument.annotation) for argument in inputs]
                self.program.steps = self.steps(body)
                self.program.outputs = self.views(results)
                return self.program
        raise ValueError("expected one function that ends in a return")

    def declare(self, name: str, kind: Any, type_: ast.expr | None) -> Buffer:
        match type_:
            case ast.Call(ast.Name("state"), [inner]):
                kind, type_ = "state", inner
        if not isinstance(type_, ast.Subscript):
            raise ValueError(f"{name} needs a type, such as float32[n, 3]")
        sizes = self.value(type_.slice)
        shape = None if sizes is ... else sizes if isinstance(sizes, tuple) else (sizes,)
        return self.buffers.setdefault(
            name, Buffer(name.removeprefix("w."), kind, DType(ast.unparse(type_.value)), shape)
        )

    def steps(self, statements: list[ast.stmt]) -> list[Step]:
        return [step for statement in statements if (step := self.step(statement))]

    def step(self, statement: ast.stmt) -> Step | None:
        match statement:
            case ast.Pass():
                return None
            case ast.Assert(condition, ast.Constant(str(message))):
                return Check(self.scalar(condition), message)
            case ast.If(condition, then, otherwise):
                return Branch(self.scalar(condition), self.steps(then), self.steps(otherwise))
            case ast.While(body=body):
                for index, inner in enumerate(body):
                    match inner:
                        case ast.If(ast.UnaryOp(ast.Not(), condition), [ast.Break()]):
                            return Loop(self.steps(body[:index]), self.scalar(condition), self.steps(body[index + 1 :]))
            case ast.Assign([target], ast.Call() as source):
                return self.assignment(target, source)
        raise ValueError(f"line {statement.lineno} is no step")

    def assignment(self, target: ast.expr, source: ast.Call) -> Step | None:
        function, arguments, keywords = ast.unparse(source.func), source.args, self.keywords(source)
        if function in ("temp", "weight", "result"):
            buffer = self.declare(ast.unparse(target), function, arguments[0])
            if "slot" in keywords:
                self.program.slots[buffer] = keywords["slot"]
            if "over" in keywords:
                self.program.overwritten[buffer] = keywords["over"].buffer
            return Alloc(buffer) if function == "temp" else None
        if function == "let":
            return Let(ast.unparse(target), self.scalar(arguments[0]))
        if function in ("map", "reduce"):
            reduction = Reduction(*map(self.value, arguments[:2])) if function == "reduce" else None
            return Map(self.element(target), self.scalar(arguments[-1]), reduction)
        return Call(self.value(source.func), tuple(map(self.value, arguments)), tuple(self.views(target)), keywords)

    def views(self, node: ast.expr) -> list[View]:
        return [self.element(item).view for item in (node.elts if isinstance(node, ast.Tuple) else [node])]

    def keywords(self, call: ast.Call) -> dict[str, Any]:
        return {str(keyword.arg): self.value(keyword.value) for keyword in call.keywords}

    def op(self, name: str, call: ast.Call) -> Op:
        attributes = self.keywords(call)
        if "dtype" in attributes:
            attributes["dtype"] = DType(attributes["dtype"])
        return registered_ops()[name.rstrip("_")](**attributes)

    def element(self, node: ast.expr) -> Element:
        match node:
            case ast.Name() | ast.Attribute():
                return Element(self.buffers[ast.unparse(node)].whole)
            case ast.Subscript(name, ast.Tuple() as geometry):
                return Element(View(self.buffers[ast.unparse(name)], *self.value(geometry)))
            case ast.Subscript(inner, ast.Slice(ast.expr() as index, ast.expr() as size, ast.expr() as stride)):
                base, subscript = (
                    self.element(inner),
                    Subscript(self.scalar(index), self.value(size), self.value(stride)),
                )
                return Element(base.view, (*base.subscripts, subscript))
        raise ValueError(f"{ast.unparse(node)} is no view")

    def scalar(self, node: ast.expr) -> Scalar:
        match node:
            case ast.Call(ast.Attribute(ast.Name("op"), name), operands):
                return apply(self.op(name, node), *map(self.scalar, operands))
            case ast.Call(ast.Name(name), [argument]):
                value = self.value(argument)
                return _SIZE_SCALARS[name](value) if name in _SIZE_SCALARS else Number(value, DType(name))
        return self.element(node)

    def value(self, node: ast.expr) -> Any:
        """A parameter of a call, or a size."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(self.value, items))
            case ast.UnaryOp(ast.USub(), operand):
                return -self.value(operand)
            case ast.BinOp(left, symbol, right):
                return _ARITHMETIC[type(symbol)](self.value(left), self.value(right))
            case ast.Name(name) if name not in self.buffers:
                return {"inf": math.inf, "nan": math.nan}.get(name) or dims.symbol(name)
            case ast.Attribute(ast.Name("call"), name):
                return self.kernels.setdefault(name, KernelSpec(name))
            case ast.Call(ast.Attribute(ast.Name("op"), name)):
                return self.op(name, node)
            case ast.Call(ast.Name(name), arguments):
                return dims.FUNCTIONS[name](*map(self.value, arguments))
        return self.element(node).view
