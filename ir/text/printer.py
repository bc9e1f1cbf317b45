"""Writes a module as text."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from irc.ir.constant import Constant, compact
from irc.ir.op import Op
from irc.ir.types import Array, DType, TensorType

if TYPE_CHECKING:
    from irc.ir.graph import Block, Module, Node, Value

VERSION = 1
INLINE_ELEMENTS = 64
"""Constants up to this size are written as numbers."""


def quote(text: str) -> str:
    """A string literal that stays on one line and holds no invisible character."""
    return json.dumps(text, ensure_ascii=not text.isprintable())


def embed(array: Array) -> str:
    """A large constant as the base64 of its little-endian bytes."""
    return f'"{base64.b64encode(array.tobytes()).decode()}"'


def elide(array: Array) -> str:
    """Leaves a large constant out. The text is then for reading only."""
    return "..."


def to_text(module: Module, large: Callable[[Array], str] = embed, *, sources: bool = True) -> str:
    """The module's text. `large` spells each constant that is too large to list."""
    return _Printer(large, sources).module(module)


def attribute_text(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case DType():
            return str(value)
        case str():
            return quote(value)
        case bytes():
            return quote(base64.b64encode(value).decode())
        case tuple():
            return f"[{', '.join(map(attribute_text, value))}]"
        case None:
            return "none"
    return repr(value)


def op_attributes(op: Op) -> list[str]:
    """`name=value` for each attribute that differs from its default."""
    written = []
    for field in attrs.fields(type(op)):
        default = field.default
        if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
            default = default.factory(op) if default.takes_self else default.factory()
        if (text := attribute_text(getattr(op, field.name))) != attribute_text(default):
            written.append(f"{field.name}={text}")
    return written


def _element_text(element: np.generic) -> str:
    return str(element).lower()  # NumPy prints the shortest digits that read back exactly


@attrs.define
class _Printer:
    large: Callable[[Array], str]
    sources: bool
    lines: list[str] = attrs.Factory(list)
    names: dict[Value, str] = attrs.Factory(dict)
    taken: set[str] = attrs.Factory(set)
    unnamed: int = 0

    def module(self, module: Module) -> str:
        self.lines = [f"irc {VERSION}"]
        self.lines += [f"meta {quote(key)} = {quote(value)}" for key, value in module.metadata.items()]
        self.lines += [f"state {quote(output)} = {quote(name)}" for name, output in module.state.items()]
        inputs = []
        for name, value in module.inputs.items():
            text = f"{self.define(value, name)}{self.alias(value, name)}: {value.type}"
            if name in module.defaults:
                text += f" = {self.tensor(module.defaults[name], value.dtype)}"
            inputs.append(text)
        self.lines.append(f"graph({', '.join(inputs)}) {{")
        self.nodes(module.body, "  ")
        outputs = [self.use(value) + self.alias(value, name) for name, value in module.outputs.items()]
        return "\n".join([*self.lines, f"  return {', '.join(outputs)}".rstrip(), "}", ""])

    def define(self, value: Value, hint: str = "") -> str:
        stem = re.sub(r"[^\w./]", "_", hint or value.name, flags=re.ASCII)
        name = stem
        while not name or name in self.taken:
            name = f"{stem}.{self.unnamed}" if stem else str(self.unnamed)
            self.unnamed += 1
        self.taken.add(name)
        self.names[value] = name
        return f"%{name}"

    def use(self, value: Value) -> str:
        return f"%{self.names.get(value, '<undefined>')}"

    def uses(self, values: Iterable[Value]) -> list[str]:
        return [self.use(value) for value in values]

    def alias(self, value: Value, name: str) -> str:
        return "" if self.names.get(value) == name else f" as {quote(name)}"

    def tensor(self, array: Array, dtype: DType) -> str:
        stored = compact(array)
        type_ = TensorType(dtype, array.shape)
        if stored.size == 1 and array.dtype.kind != "c":
            return f"{type_} {_element_text(stored.flat[0])}"
        if array.size <= INLINE_ELEMENTS and array.dtype.kind != "c":
            return f"{type_} [{', '.join(map(_element_text, array.flat))}]"
        if stored.size < array.size:
            return f"{type_} broadcast {self.tensor(stored, dtype)}"
        return f"{type_} {self.large(array)}"

    def nodes(self, block: Block, indent: str) -> None:
        for node in block:
            self.lines.append(indent + self.head(node))
            for region in node.regions:
                arguments = ", ".join(f"{self.define(value)}: {value.type}" for value in region.arguments)
                self.lines[-1] += f" ({arguments}) {{" if arguments else " {"
                self.nodes(region, indent + "  ")
                self.lines += [f"{indent}  yield {', '.join(self.uses(region.results))}".rstrip(), indent + "}"]

    def head(self, node: Node[Op]) -> str:
        if isinstance(node.op, Constant):
            text = f"constant {self.tensor(node.op.value, node.op.dtype)}"
        else:
            text = f"{node.op.name}({', '.join(self.uses(node.operands) + op_attributes(node.op))})"
            if node.results:
                text += f" : {', '.join(str(result.type) for result in node.results)}"
        if node.results:
            text = f"{', '.join(map(self.define, node.results))} = {text}"
        if node.sources and self.sources:
            text += f" from {', '.join(map(quote, node.sources))}"
        return text
