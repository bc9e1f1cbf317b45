"""Tells a model's format from its content, since extensions such as `.pb` and `.prototxt` serve several."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path

from irc.formats import wire
from irc.ir import ModelError

_HEAD_BYTES = 2**16
_TEXT_OPENINGS = {
    "ir": r"irc\s+\d|graph\s*\(",
    "savedmodel": r"saved_model_schema_version\s*:|meta_graphs\s*:?\s*[{<]",
    "checkpoint": r"(meta_info_def|graph_def)\s*:?\s*[{<]",
    "graphdef": r"(node|library|versions)\s*:?\s*[{<\[]",
    "caffe": r"(name|input|input_dim|force_backward)\s*:|(layers?|input_shape|state)\s*:?\s*[{<]",
}


def detect_format(path: Path) -> str:
    """A key of `FORMATS`."""
    if path.is_dir():
        if any((path / name).is_file() for name in ("saved_model.pb", "saved_model.pbtxt")):
            return "savedmodel"
        if any(path.glob("*.meta")):
            return "checkpoint"
        raise ModelError(f"{path} is a folder with no saved_model.pb or .meta file; name the model file in it")
    if path.with_name(f"{path.name}.meta").is_file() and not path.exists():
        return "checkpoint"
    data = wire.map_file(path)
    head = bytes(data[:_HEAD_BYTES])
    if not head:
        raise ModelError(f"{path} is empty")
    if head.startswith(b"\x89HDF\r\n") or (head.startswith(b"PK") and _is_keras_archive(path)):
        return "keras"
    text = re.sub(r"\A(?:\s+|#[^\n]*)*+", "", head.decode("utf-8-sig", "replace"))
    for name, opening in _TEXT_OPENINGS.items():
        if re.match(opening, text):
            return name
    try:
        return _protobuf_format(data)
    except EOFError:
        raise ModelError(f"{path} is cut short, or is no model; fetch or export it again") from None
    except ValueError:
        raise ModelError(f"{path} is not a TensorFlow, Keras, ONNX, Caffe or IR model") from None


def _is_keras_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "config.json" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _protobuf_format(data: memoryview) -> str:
    """Binary protobufs carry no signature, but the schemas differ in their top-level fields."""
    first: dict[int, int | memoryview] = {}
    for number, value in wire.fields(data):
        first.setdefault(number, value)
    if isinstance(first.get(1), int):  # ModelProto.ir_version, or SavedModel.saved_model_schema_version
        if 7 in first:
            return "onnx"
        if 2 in first:
            return "savedmodel"
    if 100 in first:
        return "caffe"
    if isinstance(second := first.get(2), memoryview) and second:
        # Field 2 is a Caffe layer with fields past 4, a MetaGraphDef's graph, or a GraphDef's library.
        inner = {number for number, _ in wire.fields(second)}
        if inner >= {4, 5} and 1 not in inner:
            return "caffe"
        if not _is_node(first.get(1)):
            return "checkpoint"
    if _is_node(first.get(1)):
        return "graphdef"
    raise ValueError


def _is_node(field: int | memoryview | None) -> bool:
    """Whether this is a NodeDef: a name, then an op's name."""
    inner = dict(wire.fields(field)) if isinstance(field, memoryview) else {}
    op = inner.get(2)
    return 1 in inner and isinstance(op, memoryview) and re.fullmatch(rb"[\w>.]+", op) is not None
