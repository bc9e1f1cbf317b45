"""ONNX Runtime, with its graph optimisations off."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import external_data_helper as external

from irc.frontends.oracle import Feeds, Probe, Source

_MIN_EXTERNAL_BYTES = 2**16  # shape inference cannot read external tensors, and needs only small ones


def run(source: Source, feeds: Feeds, probes: Sequence[Probe]) -> dict[Probe, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        model, folder, feeds, wanted = _prepare(source, feeds, probes, Path(scratch))
        results = dict(zip(wanted, open_session(model, folder).run(wanted, feeds), strict=True)) if wanted else {}
    return {probe: results[probe.tensor] for probe in probes if probe.tensor in results}


def _prepare(
    source: Source, feeds: Feeds, probes: Sequence[Probe], scratch: Path
) -> tuple[bytes, Path, Feeds, list[str]]:
    """The model cut down to the probes, the folder of its weights, its feeds, and the probes' tensors that it has."""
    model = onnx.load(source.path, "protobuf", load_external_data=False)
    graph = model.graph
    feeds = {**feeds, **{name: _frozen(source, model, name) for name in source.options.freeze}}
    known = {*feeds, *(name for node in graph.node for name in node.output), *(t.name for t in graph.initializer)}
    wanted = list(dict.fromkeys(probe.tensor for probe in probes if probe.tensor in known))
    _cut(graph, feeds, wanted)
    if any(map(external.uses_external_data, external._get_all_tensors(model))):
        return model.SerializeToString(), source.path.parent, feeds, wanted
    # Inside the model, the weights would be copied three more times on their way into the session.
    external.convert_model_to_external_data(model, size_threshold=_MIN_EXTERNAL_BYTES, convert_attribute=True)
    return external.write_external_data_tensors(model, str(scratch)).SerializeToString(), scratch, feeds, wanted


def open_session(model: Path | bytes, folder: Path) -> Any:
    """`folder` holds the model's external data."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False  # it grows by doubling, and never shrinks
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _frozen(source: Source, model: Any, name: str) -> Any:
    is_input = any(info.name == name for info in model.graph.input)
    graph = (model if is_input else onnx.shape_inference.infer_shapes(model)).graph
    for tensor in graph.initializer:
        if tensor.name == name:
            return np.array(source.frozen(name, onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type), tensor.dims))
    declared = {info.name: info.type.tensor_type for info in (*graph.value_info, *graph.input)}[name]
    shape = [dim.dim_value or None for dim in declared.shape.dim] if declared.HasField("shape") else None
    return np.array(source.frozen(name, onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type), shape))


def _reads(node: Any) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (info.name for info in attribute.g.output)
        yield from (name for inner in attribute.g.node for name in _reads(inner))


def _cut(graph: Any, feeds: Feeds, outputs: Sequence[str]) -> None:
    """Keep what computes `outputs` from `feeds`, and drop the declared shapes, which the feeds may override."""
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needed, pending = set(), list(outputs)
    while pending:
        name = pending.pop()
        if name not in feeds and name in producers and producers[name] not in needed:
            needed.add(producers[name])
            pending += _reads(graph.node[producers[name]])
    for index in reversed(range(len(graph.node))):
        if index in needed:
            node = graph.node[index]
            node.output[:] = [f"{name} (cut off)" if name in feeds else name for name in node.output]
        else:
            del graph.node[index]
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in feeds:
            del graph.initializer[index]

    # Before IR version 4, initializers must be listed among the inputs.
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [info for info in graph.input if info.name in stored or isinstance(feeds.get(info.name), list)]
    inputs += [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)
        for name, data in feeds.items()
        if not isinstance(data, list)
    ]
    for field in ("input", "output", "value_info"):
        graph.ClearField(field)
    graph.input.extend(inputs)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
