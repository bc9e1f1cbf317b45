"""Reads a module from text."""

from __future__ import annotations

import functools
import typing
from collections.abc import Callable
from typing import Any

import attrs

from irc.ir import types
from irc.ir.errors import InferenceError, suggest
from irc.ir.graph import MAX_NESTING, Block, Module, Node, Value
from irc.ir.op import Op, registered_ops
from irc.ir.ops import Constant
from irc.ir.text.literals import parse_attribute, parse_tensor, parse_type
from irc.ir.text.printer import VERSION
from irc.ir.text.tokens import Tokens
from irc.ir.types import Array, Type
from irc.ir.verifier import verify

WeightsOpener = Callable[[str, int], Array]
"""From a weights file's name and CRC-32 to its bytes."""


def parse(text: str, open_weights: WeightsOpener | None = None) -> Module:
    """The verified module that `text` describes. The version line and result types may be left out."""
    module = _Parser(Tokens(text)).parse_module(open_weights)
    verify(module)
    return module


@functools.cache
def _annotations(op_name: str) -> dict[str, Any]:
    op_class = registered_ops()[op_name]
    hints = typing.get_type_hints(op_class)
    return {field.name: hints[field.name] for field in attrs.fields(op_class)}


@attrs.define
class _Parser:
    tokens: Tokens
    module: Module = attrs.Factory(Module)
    scope: dict[str, Value] = attrs.Factory(dict)
    weights: Array | None = None

    def parse_module(self, open_weights: WeightsOpener | None) -> Module:
        tokens = self.tokens
        # A symbol made up for an omitted type must not meet one that the text uses further down.
        self.module.reserve_names(tokens.all_words())
        if tokens.accept("irc") and not 1 <= (version := tokens.natural()) <= VERSION:
            tokens.fail(f"this is IR version {version}, and this irc reads up to {VERSION}; upgrade irc")
        if tokens.accept("weights"):
            name = tokens.string()
            tokens.expect("crc32")
            checksum = tokens.natural()
            self.weights = open_weights(name, checksum) if open_weights else None
        while tokens.accept("meta"):
            key = tokens.string()
            tokens.expect("=")
            self.module.metadata[key] = tokens.string()
        while tokens.accept("state"):
            output = tokens.string()
            tokens.expect("=")
            self.module.state[tokens.string()] = output
        tokens.expect("graph")
        tokens.enclosed("(", self.parse_input, ")")
        tokens.expect("{")
        while not tokens.accept("return"):
            self.parse_node(self.module.body, 0)
        if tokens.text != "}":
            tokens.separated(self.parse_output)
        tokens.expect("}")
        if tokens.kind != "end":
            tokens.unexpected("the end of the text")
        return self.module

    def parse_input(self) -> None:
        label = self.tokens.take("value")
        name = self.tokens.string() if self.tokens.accept("as") else label[1:]
        self.tokens.expect(":")
        type_ = parse_type(self.tokens)
        default = parse_tensor(self.tokens, self.weights)[0] if self.tokens.accept("=") else None
        self.define(label, self.module.add_input(name, type_, default))

    def parse_output(self) -> None:
        label, value = self.tokens.text, self.parse_use()
        self.module.add_output(self.tokens.string() if self.tokens.accept("as") else label[1:], value)

    def define(self, label: str, value: Value) -> None:
        if label in self.scope:
            self.tokens.fail(f"{label} is defined twice")
        value.name = label[1:]
        self.scope[label] = value

    def parse_use(self) -> Value:
        if self.tokens.kind == "value" and self.tokens.text not in self.scope:
            self.tokens.fail(f"{self.tokens.text} is not defined before this use")
        return self.scope[self.tokens.take("value")]

    def parse_declared_type(self) -> Type:
        type_ = parse_type(self.tokens)
        self.module.reserve_symbols(type_)
        return self.module.name_unknowns(type_)

    def parse_node(self, block: Block, depth: int) -> None:
        tokens, start = self.tokens, self.tokens.position
        labels = []
        if tokens.kind == "value":
            labels = tokens.separated(lambda: tokens.take("value"))
            tokens.expect("=")
        op, operands = self.parse_application()
        declared = tokens.separated(self.parse_declared_type) if tokens.accept(":") else None
        sources = tuple(tokens.separated(tokens.string)) if tokens.accept("from") else ()
        regions = [self.parse_region(depth + 1) for _ in range(op.region_count)]
        try:
            inferred = op.result_types(operands, regions)
        except InferenceError as error:
            tokens.fail(f"{op.name}: {error}", start)
        if declared is None:
            declared = [self.module.name_unknowns(type_) for type_ in inferred]
        if not len(labels) == len(declared) == len(inferred) or not all(map(types.compatible, declared, inferred)):
            tokens.fail(f"{op.name} gives {list(inferred)}, not {len(labels)} results typed {declared}", start)
        node = Node(op, operands, declared, regions, sources)
        node.move_before(block.terminator)
        node.update_contents(inferred)
        for label, result in zip(labels, node.results, strict=True):
            self.define(label, result)

    def parse_application(self) -> tuple[Op, list[Value]]:
        tokens = self.tokens
        if tokens.accept("constant"):
            return Constant(*parse_tensor(tokens, self.weights)), []
        if tokens.kind != "word":
            tokens.unexpected("an op")
        if tokens.text not in registered_ops():
            tokens.fail(f"unknown op {tokens.text!r}{suggest(tokens.text, registered_ops())}")
        op_class = registered_ops()[tokens.advance()]
        annotations = _annotations(op_class.name)
        operands: list[Value] = []
        attributes: dict[str, Any] = {}

        def argument() -> None:
            if tokens.kind == "value":
                operands.append(self.parse_use())
                return
            name = tokens.take("word")
            if name not in annotations:
                tokens.fail(f"{op_class.name} has no attribute {name!r}{suggest(name, annotations)}")
            tokens.expect("=")
            attributes[name] = parse_attribute(tokens, name, annotations[name])

        start = tokens.position
        tokens.enclosed("(", argument, ")")
        for field in attrs.fields(op_class):
            if field.default is attrs.NOTHING and field.name not in attributes:
                tokens.fail(f"{op_class.name} needs the attribute {field.name}", start)
        return op_class(**attributes), operands

    def parse_region(self, depth: int) -> Block:
        tokens, block, outer = self.tokens, Block(), len(self.scope)
        if depth > MAX_NESTING:
            tokens.fail(f"control flow may nest at most {MAX_NESTING} deep")

        def argument() -> None:
            label = tokens.take("value")
            tokens.expect(":")
            block.arguments.append(Value(self.parse_declared_type()))
            self.define(label, block.arguments[-1])

        if tokens.text == "(":
            tokens.enclosed("(", argument, ")")
        tokens.expect("{")
        while not tokens.accept("yield"):
            self.parse_node(block, depth)
        block.results = [] if tokens.text == "}" else tokens.separated(self.parse_use)
        tokens.expect("}")
        while len(self.scope) > outer:
            self.scope.popitem()
        return block
