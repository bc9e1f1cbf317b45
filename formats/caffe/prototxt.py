"""Reads a prototxt, keeping the fields that the schema lacks.

Protobuf's own parser would stop at such a field or drop it. Whether it matters depends on whether its layer is
needed, which is known only later.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import text_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from irc.formats.caffe.schema import HARMLESS_FIELDS, LEGACY_TYPES, LayerParameter, NetParameter
from irc.formats.wire import map_file
from irc.ir import ModelError
from irc.ir.errors import suggest

UnknownFields: TypeAlias = dict[str, list[str]]
"""The values of fields outside the schema, as text, by dotted path."""

MAX_NESTING = 32

_CLOSERS = {"{": "}", "<": ">"}
_LEGACY_NAMES = {key: name for label, (number, name) in LEGACY_TYPES.items() for key in (label, str(number))}


def read_prototxt(path: Path) -> tuple[Any, list[UnknownFields]]:
    """The `NetParameter`, with legacy `layers` upgraded to `layer`, and each layer's unknown fields."""
    # Caffe reads bytes, so comments in any encoding are valid.
    lines = re.split("\r\n?|\n", str(map_file(path), "utf-8-sig", "replace"))
    net = NetParameter()
    try:
        reader = _Reader(lines)
        reader.read_fields(net, "", reader.unknown_in_net, "")
    except text_format.ParseError as error:
        # Protobuf quotes the whole line, which may be the whole file.
        number = error.GetLine() or 1
        cause = str(error).partition(" : ")[2].removeprefix(f"'{lines[number - 1]}': ")
        raise ModelError(f"{path}, line {number}, is not valid in a prototxt: {cause[:200]}") from None
    if reader.unknown_in_net:
        names = ", ".join(map(repr, reader.unknown_in_net))
        raise ModelError(f"{path}: unknown fields of the net: {names}; delete those that cannot change its result")
    return net, reader.unknown_in_layers


class _Reader:
    def __init__(self, lines: list[str]) -> None:
        self.tokens: Any = text_format.Tokenizer(lines)
        self.unknown_in_net: UnknownFields = {}
        self.unknown_in_layers: list[UnknownFields] = []

    def read_fields(self, message: Any, prefix: str, unknown: UnknownFields, closer: str) -> None:
        for name in self.field_names(closer):
            if name == "layers" and isinstance(message, NetParameter):
                name = "layer"
            for _ in self.values():
                if name in message.DESCRIPTOR.fields_by_name:
                    self.read_value(message, name, prefix, unknown)
                else:
                    self.keep_unknown(prefix + name, {} if name in HARMLESS_FIELDS else unknown)

    def field_names(self, closer: str) -> Iterator[str]:
        """Stops before each field's value. The end of the file reads as an empty `closer`."""
        while not self.tokens.TryConsume(closer):
            if self.tokens.AtEnd():
                raise self.tokens.ParseErrorPreviousToken(f"The file ends before a closing {closer!r}.")
            name = self.tokens.ConsumeIdentifier()
            self.tokens.TryConsume(":")
            yield name
            if not self.tokens.TryConsume(","):
                self.tokens.TryConsume(";")

    def values(self) -> Iterator[None]:
        """Stops before a lone value, or before each one in a `[...]` list."""
        if not self.tokens.TryConsume("["):
            yield
            return
        while not self.tokens.TryConsume("]"):
            yield
            self.tokens.TryConsume(",")

    def open_message(self) -> str | None:
        """The bracket that will close the message that starts here, if one does."""
        return next((closer for opener, closer in _CLOSERS.items() if self.tokens.TryConsume(opener)), None)

    def read_value(self, message: Any, name: str, prefix: str, unknown: UnknownFields) -> None:
        field, current = message.DESCRIPTOR.fields_by_name[name], getattr(message, name)
        repeated = not isinstance(current, Message | str | int | float)
        in_layer = isinstance(message, LayerParameter)
        if not repeated and message.HasField(name):
            raise self.tokens.ParseError(f"{name!r} is given twice.")
        if in_layer and name == "type" and not self.at_string():
            label = self.tokens.ConsumeIdentifierOrNumber()
            message.type = _LEGACY_NAMES.get(label, label)
        elif in_layer and name == "param" and self.at_string():
            current.add(name=self.tokens.ConsumeString())  # the legacy form of `param { name }`
        elif field.message_type is not None:
            closer = self.open_message()
            if closer is None:
                raise self.tokens.ParseError(f"Expected '{{' after {name!r}.")
            inner = current.add() if repeated else current
            inner.SetInParent()
            if isinstance(inner, LayerParameter):
                self.unknown_in_layers.append({})
                self.read_fields(inner, "", self.unknown_in_layers[-1], closer)
            else:
                self.read_fields(inner, f"{prefix}{name}.", unknown, closer)
        else:
            value = self.read_scalar(field)
            try:
                if repeated:
                    current.append(value)
                else:
                    setattr(message, name, value)
            except ValueError:
                raise self.tokens.ParseErrorPreviousToken(f"{value} is out of range for {name!r}.") from None

    def read_scalar(self, field: Any) -> Any:
        match field.cpp_type:
            case FieldDescriptor.CPPTYPE_STRING:
                return self.tokens.ConsumeString()
            case FieldDescriptor.CPPTYPE_BOOL:
                return self.tokens.ConsumeBool()
            case FieldDescriptor.CPPTYPE_FLOAT | FieldDescriptor.CPPTYPE_DOUBLE:
                return self.tokens.ConsumeFloat()
            case FieldDescriptor.CPPTYPE_ENUM:
                label = self.tokens.ConsumeIdentifierOrNumber()
                for value in field.enum_type.values:
                    if label in (value.name, str(value.number)):
                        return value.number
                hint = suggest(label.upper(), field.enum_type.values_by_name) or "."
                raise self.tokens.ParseErrorPreviousToken(f"{field.name!r} has no value {label}{hint}")
        return self.tokens.ConsumeInteger()

    def keep_unknown(self, path: str, unknown: UnknownFields) -> None:
        if path.count(".") > MAX_NESTING:
            raise self.tokens.ParseError(f"Messages may nest at most {MAX_NESTING} deep.")
        if closer := self.open_message():
            for name in self.field_names(closer):
                for _ in self.values():
                    self.keep_unknown(f"{path}.{name}", {} if name in HARMLESS_FIELDS else unknown)
        elif self.at_string():
            unknown.setdefault(path, []).append(self.tokens.ConsumeString())
        else:
            token = self.tokens.token
            if not re.fullmatch(r"[\w.+-]+", token):
                raise self.tokens.ParseError(f"Expected a value for {path!r}.")
            self.tokens.NextToken()
            unknown.setdefault(path, []).append(token)

    def at_string(self) -> bool:
        return self.tokens.token[:1] in ("'", '"')
