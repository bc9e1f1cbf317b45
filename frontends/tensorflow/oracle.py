"""A TensorFlow session, with its graph optimisations off."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.saved_model.loader_impl import parse_saved_model

from irc.frontends.oracle import Feeds, Probe, Source
from irc.frontends.tensorflow.containers import checkpoint_prefix, choose_meta_graph
from irc.frontends.tensorflow.resources.table_ops import IMPORTS
from irc.ir.state import NEXT

v1 = tf.compat.v1
_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_MIN_FED_ELEMENTS = 2**16  # shape functions read smaller constants


def run(source: Source, feeds: Feeds, probes: Sequence[Probe]) -> dict[Probe, Any]:
    config = v1.ConfigProto(allow_soft_placement=True)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        weights: dict[str, Any] = {}
        signature = _load(source, session, weights)
        found = _run_session(source, session, signature, {**weights, **feeds}, probes)
    if source.format == "savedmodel" and len(found) < len(probes) and any(probe.node for probe in probes):
        # A wider search for the first difference; the outputs never depend on it.
        with contextlib.suppress(Exception):
            found = _run_inlined(source, feeds, probes) | found
    return found


def _parse(path: Path, message: Any) -> Any:
    try:
        message.ParseFromString(path.read_bytes())
    except DecodeError:
        message.Clear()
        text_format.Parse(path.read_text("utf-8-sig"), message)
    return message


def _folder(source: Source) -> str:
    return str(source.path if source.path.is_dir() else source.path.parent)


def _take_weights(graph_def: Any) -> dict[str, Any]:
    """Turn a frozen graph's large constants into feeds, since a session holds several copies of its graph."""
    weights: dict[str, Any] = {}
    if any(node.op in _VARIABLES for node in graph_def.node):  # their initialisers run without feeds
        return weights
    for node in [node for node in graph_def.node if node.op == "Const" and not node.input]:
        tensor = node.attr["value"].tensor
        is_large = math.prod(dim.size for dim in tensor.tensor_shape.dim) >= _MIN_FED_ELEMENTS
        if is_large and tf.as_dtype(tensor.dtype).is_floating:
            placeholder = graph_def.node.add(name=f"{node.name}/irc_weights", op="Placeholder")
            placeholder.attr["dtype"].type = tensor.dtype
            placeholder.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
            weights[placeholder.name] = tf.make_ndarray(tensor)
            node.ClearField("attr")
            node.op, node.attr["T"].type = "Identity", placeholder.attr["dtype"].type
            node.input.append(placeholder.name)
    return weights


def _load(source: Source, session: Any, fed_weights: dict[str, Any]) -> Any:
    """Fill the session and the weights that it must be fed, and return the chosen signature."""
    weights = source.options.weights
    if source.format == "graphdef":
        graph_def = _parse(source.path, v1.GraphDef())
        for node in graph_def.node:
            node.device = ""
        fed_weights |= _take_weights(graph_def)
        tf.import_graph_def(graph_def, name="")
        _initialise(session, weights)
        return v1.MetaGraphDef().signature_def[""]
    if source.format == "checkpoint":
        meta_graph = _parse(Path(f"{checkpoint_prefix(source.path)}.meta"), v1.MetaGraphDef())
        saver = v1.train.import_meta_graph(meta_graph, clear_devices=True)
        _initialise(session, None)
        if saver:
            saver.restore(session, str(checkpoint_prefix(weights or source.path)))
    else:
        chosen = choose_meta_graph(parse_saved_model(_folder(source)).meta_graphs, source.options.tags)
        tags = list(chosen.meta_info_def.tags)
        meta_graph = v1.saved_model.load(session, tags, _folder(source), clear_devices=True)
    return meta_graph.signature_def[_signature_key(source, list(meta_graph.signature_def))]


def _signature_key(source: Source, keys: Sequence[str]) -> str:
    public = [key for key in keys if not key.startswith("__")]
    return source.options.signature or (public[0] if len(public) == 1 else "serving_default")


def _variables(graph: Any) -> dict[str, Any]:
    """Each variable's op, by its own name and by the name that it is shared under."""
    ops = [op for op in graph.get_operations() if op.type in _VARIABLES]
    return {op.get_attr("shared_name").decode(): op for op in ops} | {op.name: op for op in ops}


def _assign(variable: Any, array: Any) -> Any:
    if variable.type == "VarHandleOp":
        return tf.raw_ops.AssignVariableOp(resource=variable.outputs[0], value=array)
    return tf.raw_ops.Assign(ref=variable.outputs[0], value=array, validate_shape=False)


def _read(variable: Any) -> Any:
    if variable.type == "VarHandleOp":
        return tf.raw_ops.ReadVariableOp(resource=variable.outputs[0], dtype=variable.get_attr("dtype"))
    return variable.outputs[0]


def _initialise(session: Any, checkpoint: Path | None) -> None:
    """Give variables their values in a checkpoint, or else their initial ones, and fill the lookup tables."""
    saved = tf.train.load_checkpoint(str(checkpoint_prefix(checkpoint))) if checkpoint else None
    for variable in dict.fromkeys(_variables(session.graph).values()):
        if saved and saved.has_tensor(variable.name):
            session.run(_assign(variable, saved.get_tensor(variable.name)))
        elif writers := [op for op in variable.outputs[0].consumers() if re.search(r"/Assign\w*$", op.name)]:
            with contextlib.suppress(tf.errors.OpError):  # if it matters, reading the variable fails too
                session.run(writers[0])
    for op in session.graph.get_operations():
        if op.type in IMPORTS and not op.inputs[0].op.type.startswith("Mutable"):
            with contextlib.suppress(tf.errors.OpError):  # likewise
                session.run(op)


def _tensor(graph: Any, name: str) -> Any:
    with contextlib.suppress(KeyError, ValueError):
        return graph.get_tensor_by_name(name if re.search(r":\d+$", name) else f"{name}:0")
    return None


def _run_session(
    source: Source, session: Any, signature: Any, feeds: Feeds, probes: Sequence[Probe]
) -> dict[Probe, Any]:
    graph, variables = session.graph, _variables(session.graph)

    def find(name: str, *keyed: Mapping[str, Any]) -> Any:
        return _tensor(graph, next((keys[name].name for keys in keyed if name in keys), name))

    feed_dict = {}
    for name in (*feeds, *source.options.freeze):
        tensor = _read(variables[name]) if name in variables else find(name, signature.inputs, signature.outputs)
        shape = None if tensor.shape.rank is None or tensor.shape.rank == 0 else tensor.shape.as_list()
        array = feeds[name] if name in feeds else source.frozen(name, tensor.dtype.as_numpy_dtype, shape)
        if name in variables:
            session.run(_assign(variables[name], array))
        else:
            feed_dict[tensor] = array
    fetches = {probe: find(probe.tensor, signature.outputs, signature.inputs) for probe in probes}
    fetches = {
        probe: tensor
        for probe, tensor in fetches.items()
        if tensor is not None and tensor.dtype.is_numpy_compatible and graph.is_fetchable(tensor.op)
    }
    found = {}
    if fetches:
        # Unlike `session.run`, a callable takes feeds whose shapes override the declared ones.
        call = config_pb2.CallableOptions(feed=[t.name for t in feed_dict], fetch=[t.name for t in fetches.values()])
        results = session._make_callable_from_options(call)(
            *(np.require(x, requirements=("C", "W")) for x in feed_dict.values())
        )
        found = dict(zip(fetches, results, strict=True))
    for probe in probes:
        if probe not in found and (variable := variables.get(probe.tensor.removesuffix(NEXT))):
            found[probe] = session.run(_read(variable))
    return found


def _run_inlined(source: Source, feeds: Feeds, probes: Sequence[Probe]) -> dict[Probe, Any]:
    """The tensors inside the functions of a TensorFlow 2 model, which a session cannot fetch."""
    model = tf.saved_model.load(_folder(source), source.options.tags)
    function = model.signatures[_signature_key(source, list(model.signatures))]
    flat = convert_variables_to_constants_v2(function, lower_control_flow=False, aggressive_inlining=True)
    tensors = {
        re.sub(r"(Stateful)?PartitionedCall(_\d+)?/|:0$", "", tensor.name): tensor
        for op in flat.graph.get_operations()
        for tensor in op.outputs
    }
    fetches = {probe: tensors[probe.tensor] for probe in probes if probe.tensor in tensors}
    arguments = [tf.constant(feeds[name]) for name in sorted(function.structured_input_signature[1])]
    results = flat.prune(flat.inputs, list(fetches.values()))(*arguments)
    return {probe: result.numpy() for probe, result in zip(fetches, results, strict=True)}
