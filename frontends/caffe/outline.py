"""Outlines of Caffe nets."""

from __future__ import annotations

import contextlib
from pathlib import Path

from google.protobuf import text_format

from irc.formats.caffe import read_prototxt
from irc.frontends import LoadOptions
from irc.frontends.caffe.files import Weights, locate
from irc.frontends.caffe.net import Blob, Net, Step
from irc.frontends.caffe.sources import declared_shape, is_source
from irc.frontends.outline import Endpoint, Outline, Vertex
from irc.ir import Error

_WITH_WEIGHTS = {"BatchNorm", "Bias", "Convolution", "ConvolutionDepthwise", "Deconvolution", "DepthwiseConvolution"}
_WITH_WEIGHTS |= {"Embed", "InnerProduct", "Normalize", "PReLU", "Scale"}


def outline(path: Path, options: LoadOptions) -> Outline:
    prototxt, caffemodel = locate(path, options.weights)
    net = Net(*read_prototxt(prototxt))
    weights = Weights(prototxt, caffemodel, [step.spec for step in net.steps])

    def tensor(blob: Blob) -> str:
        """A blob's name stands for its last write, and no flag can name the earlier ones."""
        return blob.name if net.last[blob.name] is blob else f"{blob.name} (from {blob.writer.spec.name})"

    vertices = [
        Vertex(
            step.spec.name,
            step.spec.type,
            list(map(tensor, step.bottoms)),
            list(map(tensor, step.tops)),
            _settings(step),
            _count(weights, step),
            leftover=_leftover(step),
        )
        for step in net.steps
    ]
    results = net.results()
    inputs = [
        Endpoint(blob.name, "float32", declared_shape(blob.writer.spec, blob.index))
        for blob in net.needed(results, ())[1]
    ]
    return Outline(vertices, inputs, [Endpoint(blob.name, "float32") for blob in results], is_marked=False)


def _settings(step: Step) -> list[str]:
    groups = [value for field, value in step.spec.ListFields() if field.name.endswith("_param")]
    lines = [line.strip() for group in groups for line in text_format.MessageToString(group).splitlines()]
    return lines + [f"{path}: {', '.join(values)}" for path, values in step.unknown.items()]


def _count(weights: Weights, step: Step) -> int:
    with contextlib.suppress(Error):
        return sum(blob.size for blob in weights.of(step.spec)) if step.spec.type in _WITH_WEIGHTS else 0
    return 0


def _leftover(step: Step) -> str:
    if step.is_sink:
        return "losses"
    if is_source(step.spec) and step.spec.type != "Input":
        return "data layers"
    return "dropout" if step.spec.type == "Dropout" else ""
