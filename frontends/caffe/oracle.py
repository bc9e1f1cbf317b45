"""OpenCV's Caffe importer, with its fusions off."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from google.protobuf import text_format

from irc.formats.caffe import NetParameter, read_prototxt
from irc.frontends.caffe.files import Weights, locate
from irc.frontends.caffe.net import Blob, Net, Step
from irc.frontends.caffe.sources import declared_shape, is_source
from irc.frontends.oracle import Feeds, Probe, Source
from irc.ir import OptionError
from irc.ir.errors import UnavailableError


def run(source: Source, feeds: Feeds, probes: Sequence[Probe]) -> dict[Probe, Any]:
    if not hasattr(cv2.dnn, "readNetFromCaffe"):
        raise UnavailableError(f"OpenCV {cv2.__version__} reads no Caffe models; install opencv-python-headless<5")
    prototxt, caffemodel = locate(source.path, source.options.weights)
    net = Net(*read_prototxt(prototxt))
    feeds = {**feeds, **{name: _frozen(source, net.as_input(name)) for name in source.options.freeze}}
    given = [net.as_input(name) for name in feeds]
    writes = {Probe(blob.name, step.spec.name): blob for step in net.steps for blob in step.tops}
    writes |= {Probe(name): blob for name, blob in net.last.items()}
    blobs = {probe: writes[probe] for probe in probes if probe in writes}
    steps, _ = net.needed(blobs.values(), given)

    is_deployable = all(blob.is_fed for blob in given) and not any(map(_only_trains, net.steps))
    text = prototxt.read_text("utf-8-sig", "replace") if is_deployable else _deploy_text(steps, feeds)
    try:
        weights = np.fromfile(Weights(prototxt, caffemodel, []).path, np.uint8)
    except OptionError:  # irc has imported the net, so it needs none
        weights = np.zeros(0, np.uint8)
    model = cv2.dnn.readNetFromCaffe(np.frombuffer(text.encode(), np.uint8), weights)
    model.enableFusion(False)
    model.enableWinograd(False)
    for name, array in feeds.items():
        model.setInput(np.ascontiguousarray(array), name)

    found = {probe: feeds[blob.name] for probe, blob in blobs.items() if blob in given}
    present = set(model.getLayerNames())
    layers = list(dict.fromkeys(blob.writer.spec.name for blob in blobs.values() if blob.writer.spec.name in present))
    tops = dict(zip(layers, model.forwardAndRetrieve(layers), strict=True)) if layers else {}
    for probe, blob in blobs.items():
        if blob.writer.spec.name in tops and probe not in found:
            found[probe] = _as_in_caffe(blob.writer, tops[blob.writer.spec.name][blob.index])
    return found


def _frozen(source: Source, blob: Blob) -> Any:
    return source.frozen(blob.name, np.float32, declared_shape(blob.writer.spec, blob.index) if blob.is_fed else None)


def _only_trains(step: Step) -> bool:
    is_data_layer = is_source(step.spec) and step.spec.type != "Input"
    return bool(is_data_layer or step.is_sink or step.spec.include or step.spec.exclude)


def _deploy_text(steps: Sequence[Step], feeds: Feeds) -> str:
    """OpenCV knows no data layers, phases or cuts, so it is given only the layers that are needed."""
    shapes = [{"dim": array.shape} for array in feeds.values()]
    net = NetParameter(input=list(feeds), input_shape=shapes, layer=[step.spec for step in steps])
    for layer in net.layer:
        for field in ("include", "exclude", "param"):
            layer.ClearField(field)
    return text_format.MessageToString(net)


def _as_in_caffe(step: Step, array: Any) -> Any:
    """OpenCV fills detections up with rows of zeros, where Caffe gives one row per detection, or one of -1s."""
    if step.spec.type != "DetectionOutput":
        return array
    rows = array.reshape(-1, 7)[array.reshape(-1, 7).any(axis=1)]
    return (rows if len(rows) else np.array([0, *[-1] * 6], np.float32)).reshape(1, 1, -1, 7)
