"""Reads the weights of a caffemodel.

Only layer names and blobs are decoded: forks disagree on the numbers of all else, and the prototxt overrides it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from irc.formats import wire
from irc.ir import Array, ModelError
from irc.ir.types import MAX_RANK

# The field of a net that holds layers, and the fields of such a layer that hold its name and its blobs.
_LAYER_FORMS = {100: (1, 7), 2: (4, 6)}
_OLDEST_FORM = (1, 50)  # nested in field 1 of a legacy layer
_BLOB_SHAPE, _BLOB_FLOATS, _BLOB_DOUBLES = 7, 5, 8


def read_caffemodel(path: Path) -> dict[str, list[memoryview]]:
    """The encoded blobs of each layer that has any, by the layer's name, in the file's order."""
    data = wire.map_file(path)
    head = bytes(data[:32])
    if head.startswith(b"\x89HDF"):
        raise ModelError(f"{path} is an HDF5 snapshot; load it in Caffe and write a caffemodel with `net.save`")
    if head.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path} is a Git LFS pointer; fetch the weights with `git lfs pull`")
    try:
        layers = [
            _named_blobs(layer, _LAYER_FORMS[number]) for number, layer in _messages(data) if number in _LAYER_FORMS
        ]
    except (EOFError, ValueError):
        raise ModelError(f"{path} is cut short, or is no caffemodel; fetch or save it again") from None
    return {name: blobs for name, blobs in layers if blobs}


def _messages(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    return ((number, value) for number, value in wire.fields(data) if isinstance(value, memoryview))


def _named_blobs(layer: memoryview, form: tuple[int, int]) -> tuple[str, list[memoryview]]:
    fields = list(_messages(layer))
    last = dict(fields)
    if form == _LAYER_FORMS[2] and 1 in last:
        return _named_blobs(last[1], _OLDEST_FORM)
    name_field, blob_field = form
    name = bytes(last.get(name_field, b"")).decode(errors="replace")
    return name, [value for number, value in fields if number == blob_field]


def decode_blob(blob: memoryview) -> Array:
    """A `BlobProto` as float32. Raises ValueError where it is malformed."""
    legacy: dict[int, int] = {}
    chunks: dict[int, list[memoryview]] = {_BLOB_SHAPE: [], _BLOB_FLOATS: [], _BLOB_DOUBLES: []}
    try:
        for number, value in wire.fields(blob):
            if isinstance(value, int):
                legacy[number] = value
            elif number in chunks:
                chunks[number].append(value)
        shape = [size for chunk in chunks[_BLOB_SHAPE] for size in _sizes(chunk)]
    except EOFError as error:
        raise ValueError(str(error)) from None
    if not shape and legacy:
        shape = [legacy.get(number, 0) for number in range(1, 5)]  # num, channels, height, width
    parts, dtype = (chunks[_BLOB_DOUBLES], "<f8") if chunks[_BLOB_DOUBLES] else (chunks[_BLOB_FLOATS], "<f4")
    values = np.frombuffer(parts[0] if len(parts) == 1 else b"".join(parts), dtype)
    if len(shape) > MAX_RANK or values.size != math.prod(shape):
        raise ValueError(f"it holds {values.size} numbers, but its shape is {shape[:MAX_RANK]}")
    return np.require(values, np.float32, "A").reshape(shape)


def _sizes(shape: memoryview) -> Iterator[int]:
    for _, value in wire.fields(shape):
        if isinstance(value, int):
            yield value
            continue
        position = 0
        while position < len(value):
            size, position = wire.read_varint(value, position)
            yield size
