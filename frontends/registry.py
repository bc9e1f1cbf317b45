"""The source formats. Each is imported only when a model needs it."""

from __future__ import annotations

import contextlib
import pkgutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

from irc.frontends.detect import detect_format
from irc.frontends.options import LoadOptions
from irc.ir import ModelError, Module, ops, verify
from irc.ir.errors import look_up

Loader: TypeAlias = Callable[[Path, LoadOptions], Module]

FORMATS = {
    "graphdef": "irc.frontends.tensorflow:load_graphdef",
    "savedmodel": "irc.frontends.tensorflow:load_saved_model",
    "checkpoint": "irc.frontends.tensorflow:load_checkpoint",
    "keras": "irc.frontends.keras:load",
    "onnx": "irc.frontends.onnx:load",
    "caffe": "irc.frontends.caffe:load",
    "tflite": "irc.frontends.tflite:load",
    "ir": "irc.frontends.ir_text:load",
}


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a file of the model at `path` that the system cannot read."""
    try:
        yield
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {error.strerror or error}") from error


def load_model(path: Path, options: LoadOptions, format: str | None = None) -> Module:
    """Import a model as a verified module. Without a `format`, the file's content tells it."""
    with reading(path):
        loader: Loader = pkgutil.resolve_name(look_up("format", format or detect_format(path), FORMATS))
        module = loader(path, options)
    verify(module)
    return module


def expand_foreign_ops(module: Module) -> Module:
    """Lower the opaque ops that a frontend understands, but keeps whole for the sake of its own format."""
    if not any(isinstance(node.op, ops.Opaque) for node in module.walk()):
        return module
    expand: Callable[[Module], Module] = pkgutil.resolve_name("irc.frontends.onnx.contrib:expand_contrib")
    return expand(module)
