"""Runs a source model on its own framework.

Each module here has `run(source, feeds, taps)`, which gives the arrays of those taps that the framework can reach.
It is imported in the child process alone.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy.typing as npt

from irc.frontends.options import LoadOptions, ShapeSpec, declare_input
from irc.ir import Builder, DType, Module

ORACLES = {
    "graphdef": ("TensorFlow", "tensorflow"),
    "savedmodel": ("TensorFlow", "tensorflow"),
    "checkpoint": ("TensorFlow", "tensorflow"),
    "keras": ("Keras", "keras"),
    "onnx": ("ONNX Runtime", "onnx"),
    "caffe": ("OpenCV", "caffe"),
}
"""By format, the framework's title and its module here."""


class Tap(NamedTuple):
    """A tensor of the source. `node` tells apart the writes to one Caffe blob; without it the last is meant."""

    tensor: str
    node: str = ""


@attrs.frozen
class Source:
    path: Path
    format: str
    options: LoadOptions

    def frozen(self, name: str, dtype: npt.DTypeLike, shape: ShapeSpec | None) -> Any:
        """What `--freeze` gives an input of this declared type."""
        return declare_input(Builder(Module()), self.options, name, DType.of(dtype), shape).const


Feeds = Mapping[str, Any]
