"""Parses TensorFlow's messages, binary or text, leaving large tensors where they lie."""

from __future__ import annotations

import re
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from irc.formats import wire
from irc.formats.tensorflow.schema import MAPPED_CONTENT, SCHEMA, VALUE_MESSAGES
from irc.ir import ModelError

_LARGE_BYTES = 2**14
_WAY_TO_TENSORS = {"meta_graphs", "graph_def", "library", "function", "node_def", "node", "attr", "value", "tensor"}
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def read_message(kind: str, data: memoryview, origin: str) -> tuple[Any, list[memoryview]]:
    """The message of the schema called `kind`, and the contents of its large tensors as views of `data`.

    Protobuf would copy those twice. Here a tensor's `mapped_content` counts, from 1, into the views instead.
    """
    message = SCHEMA[kind]()
    contents: list[memoryview] = []
    try:
        if _CONTROL_BYTE.search(data):
            message.ParseFromString(_without_contents(data, message.DESCRIPTOR, contents))
        else:
            # TensorFlow reads bytes, so comments in any encoding are valid.
            _parse_text(str(data, "utf-8-sig", "surrogateescape"), message)
    except text_format.ParseError as error:
        if isinstance(error.__context__, UnicodeError):
            raise ModelError(f"{origin}, line {error.GetLine()}, is not in UTF-8; save it as UTF-8") from None
        # The parser quotes the whole line, which may hold a tensor.
        problem = re.sub(r" : '.{80,}': ", " : ", str(error), flags=re.DOTALL)[:300]
        raise ModelError(f"{origin} is not a valid text {kind}: {problem}") from None
    except SystemError as error:  # how protobuf fails to look up a name that holds a stray byte
        if not isinstance(error.__cause__, UnicodeError):
            raise
        raise ModelError(f"{origin} is not in UTF-8; save it as UTF-8") from None
    except (DecodeError, EOFError, RecursionError, ValueError):
        raise ModelError(f"{origin} is cut short, or is no TensorFlow {kind}; fetch or export it again") from None
    return message, contents


def _parse_text(text: str, message: Any) -> None:
    try:
        text_format.Parse(text, message)
    except text_format.ParseError as error:
        # The schema leaves out bookkeeping, but no part of a value: there, an unknown field is a typing mistake.
        unknown = re.search(r'type "tensorflow\.([\w.]+)" has no field', str(error))
        if not unknown or unknown[1] in VALUE_MESSAGES:
            raise
        message.Clear()
        text_format.Parse(text, message, allow_unknown_field=True)


def _without_contents(data: memoryview, descriptor: Any, contents: list[memoryview]) -> bytes:
    parts: list[bytes | memoryview] = []
    for number, value in wire.fields(data):
        field = descriptor.fields_by_number.get(number)
        if field is None:
            continue
        if isinstance(value, int):
            parts += [wire.encode_varint(number << 3), wire.encode_varint(value)]
        elif len(value) >= _LARGE_BYTES and field.name == "tensor_content":
            contents.append(value)
            parts += [wire.encode_varint(MAPPED_CONTENT << 3), wire.encode_varint(len(contents))]
        else:
            descend = len(value) >= _LARGE_BYTES and field.message_type and field.name in _WAY_TO_TENSORS
            payload = _without_contents(value, field.message_type, contents) if descend else value
            parts += [wire.field_header(number, len(payload)), payload]
    return b"".join(parts)
