"""Tells a model's format from its content, since extensions such as `.pb` and `.prototxt` serve several."""

from __future__ import annotations

import os
import re
import zipfile
from pathlib import Path

from irc.formats import tflite, wire
from irc.ir import ModelError
from irc.ir.errors import suggest

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")

_HEAD_BYTES = 2**16
_TEXT_OPENINGS = {
    "ir": r"irc\s+\d|graph\s*\(",
    "savedmodel": r"saved_model_schema_version\s*:|meta_graphs\s*:?\s*[{<]",
    "checkpoint": r"(meta_info_def|graph_def)\s*:?\s*[{<]",
    "graphdef": r"(node|library|versions)\s*:?\s*[{<\[]",
    "caffe": r"(name|input|input_dim|force_backward)\s*:|(layers?|input_shape|state)\s*:?\s*[{<]",
}
_CHECKPOINT_PART = re.compile(r"\.(index|data-\d+-of-\d+)$", re.IGNORECASE)
_MODEL_SUFFIXES = {".pb", ".pbtxt", ".onnx", ".keras", ".h5", ".hdf5", ".prototxt", ".ir"}

_PYTORCH = "a PyTorch or pickle file, which irc never runs; export the model to ONNX, as with `torch.onnx.export`"
_ARCHIVE = "an archive; unpack it and name the model inside"
# What people bring by mistake, told by its first bytes.
_FOREIGN = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model itself; fetch that with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|\?xml)": "a web page, not a model; download the raw file",
    rb"PK.{0,200}data\.pkl|\x80[\x02-\x05]": _PYTORCH,
    rb"PK|\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|.{257}ustar": _ARCHIVE,
    rb"GGUF|\x93NUMPY|.{4}\0{4}\{": "a file of arrays that describes no graph; export the whole model to ONNX",
    rb"\xff\xfe|\xfe\xff": "text in UTF-16; save it as UTF-8",
    rb'\s*\{\s*"': "JSON; save the model with its weights as ONNX, a SavedModel or a Keras file",
}


def detect_format(path: Path) -> str:
    """A key of `FORMATS`."""
    if path.is_dir():
        return _folder_format(path)
    prefix = path.with_name(_CHECKPOINT_PART.sub("", path.name) or path.name)
    has_graph = os.path.isfile(f"{prefix}.meta")
    if has_graph and (prefix != path or not path.exists()):
        return "checkpoint"
    if not has_graph and os.path.isfile(f"{prefix}.index") and (prefix != path or not path.exists()):
        raise ModelError(f"the checkpoint {prefix} has no .meta file; name its graph, and add --weights {prefix}")
    if not path.exists():
        siblings = [entry.name for entry in path.parent.glob("*")]
        raise ModelError(f"there is no file {path}{suggest(path.name, siblings)}")
    if not path.is_file():
        raise ModelError(f"{path} is not a regular file; save the model to one")
    # A first-generation checkpoint is a file with the very name of its prefix.
    return "checkpoint" if has_graph else _file_format(path)


def _folder_format(path: Path) -> str:
    if any((path / name).is_file() for name in SAVED_MODEL_FILES):
        return "savedmodel"
    if any(path.glob("*.meta")):
        return "checkpoint"
    models = sorted(entry for entry in path.iterdir() if entry.suffix.lower() in _MODEL_SUFFIXES)
    models += sorted(entry.parent for entry in path.glob("*/saved_model.pb"))
    example = f", such as {models[0]}" if models else ""
    raise ModelError(f"{path} is a folder with no saved_model.pb or .meta file; name the model in it{example}")


def _file_format(path: Path) -> str:
    data = wire.map_file(path)
    head = bytes(data[:_HEAD_BYTES])
    if not head:
        raise ModelError(f"{path} is empty; fetch or export it again")
    if head.startswith(b"\x89HDF\r\n") or (head.startswith(b"PK\x03\x04") and _is_keras_archive(path, head)):
        return "keras"
    if tflite.sniff(head):
        return "tflite"
    text = re.sub(r"\A(?:\s+|#[^\n]*)*+", "", head.decode("utf-8-sig", "replace"))
    for name, opening in _TEXT_OPENINGS.items():
        if re.match(opening, text):
            return name
    try:
        return _protobuf_format(data)
    except EOFError:
        verdict = "cut short, or is no model; fetch or export it again"
    except ValueError:
        verdict = "not a TensorFlow, Keras, ONNX, Caffe or IR model, or is damaged; fetch or export it again"
    # Only now, since the names in a real model could spell any of these signatures.
    verdict = next((what for signature, what in _FOREIGN.items() if re.match(signature, head, re.DOTALL)), verdict)
    raise ModelError(f"{path} is {verdict}")


def _is_keras_archive(path: Path, head: bytes) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {"config.json", "metadata.json"} <= set(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        if b"keras_version" in head:
            raise ModelError(f"{path} is a Keras file that is cut short; fetch or save it again") from None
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
