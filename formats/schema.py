"""Protobuf message classes from a schema declared in Python, with no `protoc` and no generated code.

Each schema has a descriptor pool of its own, so it coexists with the classes of the framework that it describes.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Literal

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_DECLARATION = re.compile(
    r"(?:(?P<label>repeated|packed|oneof) )?(?:map<(?P<key>\w+), (?P<item>\w+)>|(?P<type>\w+)) "
    r"(?P<name>\w+) = (?P<number>\d+)(?: default (?P<default>.+))?"
)
_SCALARS = {name.removeprefix("TYPE_").lower(): number for name, number in _Field.Type.items()}


class Schema:
    """A family of messages. `schema["Name"]` is the class of one.

    A message is declared by its fields, separated by semicolons or line ends:

        string name = 1; repeated Layer layers = 2; packed float data = 3; map<string, Blob> blobs = 4
        uint32 group = 5 default 1; oneof int64 number = 6; oneof string text = 7

    `packed` is `repeated` with the compact encoding. A message's `oneof` fields form one group, called `value`.
    """

    def __init__(
        self,
        package: str,
        messages: Mapping[str, str],
        enums: Mapping[str, Mapping[str, int]],
        syntax: Literal["proto2", "proto3"] = "proto2",
    ) -> None:
        self._package, self._enums = package, enums
        file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package, syntax=syntax)
        for name, values in enums.items():
            # An enum's values belong to the scope around it, so each gets a message to itself.
            enum = file.message_type.add(name=name).enum_type.add(name="Enum")
            for label, number in values.items():
                enum.value.add(name=label, number=number)
        for name, declarations in messages.items():
            message = file.message_type.add(name=name)
            for declaration in filter(None, map(str.strip, re.split(r"[;\n]", declarations))):
                self._add_field(message, declaration)
        self._pool = descriptor_pool.DescriptorPool()
        self._pool.AddSerializedFile(file.SerializeToString())

    def __getitem__(self, name: str) -> Any:
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"{self._package}.{name}"))

    def _add_field(self, message: descriptor_pb2.DescriptorProto, declaration: str) -> None:
        parts = _DECLARATION.fullmatch(declaration)
        if parts is None:
            raise ValueError(f"{message.name}: {declaration!r} does not declare a field")
        label, type_name = parts["label"], parts["type"]
        if parts["key"]:
            entry = message.nested_type.add(name=f"{parts['name'].title().replace('_', '')}Entry")
            entry.options.map_entry = True
            self._add_field(entry, f"{parts['key']} key = 1")
            self._add_field(entry, f"{parts['item']} value = 2")
            label, type_name = "repeated", f"{message.name}.{entry.name}"
        field = message.field.add(name=parts["name"], number=int(parts["number"]), default_value=parts["default"])
        field.label = _Field.LABEL_REPEATED if label in ("repeated", "packed") else _Field.LABEL_OPTIONAL
        if type_name in _SCALARS:
            field.type = _SCALARS[type_name]
        elif type_name in self._enums:
            field.type, field.type_name = _Field.TYPE_ENUM, f".{self._package}.{type_name}.Enum"
        else:
            field.type, field.type_name = _Field.TYPE_MESSAGE, f".{self._package}.{type_name}"
        if label == "packed":
            field.options.packed = True
        if label == "oneof":
            if not message.oneof_decl:
                message.oneof_decl.add(name="value")
            field.oneof_index = 0
