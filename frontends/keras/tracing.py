"""Traces a rebuilt Keras model, and has the TensorFlow frontend import the trace."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import tensorflow as tf

from irc.formats.tensorflow import read_message
from irc.frontends.keras import blaming
from irc.frontends.keras.archive import open_archive
from irc.frontends.keras.assembly import Assembler
from irc.frontends.keras.captures import Captures
from irc.frontends.keras.cut import STATE_MARK, Cut, named_inputs
from irc.frontends.keras.graph import MODELS, Graph, members
from irc.frontends.keras.major_version import MajorVersion, major_version_of
from irc.frontends.keras.weights import load_weights
from irc.frontends.options import LoadOptions
from irc.frontends.tensorflow.graph import nodes as tensorflow_graph
from irc.frontends.tensorflow.importing.convert import convert
from irc.frontends.tensorflow.interface.request import Signature, next_name
from irc.ir import ModelError, Module, OptionError
from irc.ir.listener import current_listener


def trace_file(path: Path, options: LoadOptions) -> Module:
    if options.weights is not None:
        raise OptionError("--weights: a Keras model brings its own weights")
    if options.signature is not None or options.tags is not None:
        raise OptionError("--signature and --tags choose within a SavedModel, and a Keras model is none")
    with blaming(f"{path} is damaged, or is no Keras model"):
        archive = open_archive(path)
        with archive.file:
            if archive.description["class_name"] not in MODELS:
                raise ModelError(
                    f"the model is a {archive.description['class_name']}, a class whose code the file does not hold; "
                    "export it from Keras as a SavedModel"
                )
            version = major_version_of(archive)
            cut, assembler = Cut(Graph(archive.description), version, options), Assembler(version)
            model, inputs = cut.assemble(assembler)
            if not all(layer.built for layer in model._flatten_layers()):
                # Keras 3 builds some inner layers, such as activations, only when they first run.
                with blaming("TensorFlow cannot trace the model"):
                    _trace(model, inputs, list(cut.read_inputs), [])
            load_weights(version, assembler.built)
    states = _states(version, model)
    options.check_names({*cut.graph.names(), *states})
    # With --inputs, state that it does not name stays at its initial zeros.
    states = {name: state for name, state in states.items() if options.inputs is None or name in named_inputs(options)}
    if listener := current_listener.get():
        for name, description in cut.graph.layers.items():
            if (layer := assembler.built.get(id(description))) is not None:
                _note_scopes(layer, name, listener.scopes)
    with blaming("TensorFlow cannot trace the model"):
        function = _trace(model, inputs, list(cut.read_inputs), list(states.values()))
        captures = Captures(function.graph)
    module = _import(function, captures, [*inputs, *states], [*cut.outputs, *map(next_name, states)], options)
    module.defaults = {name: state.numpy() for name, state in states.items() if name in module.input_names}
    module.source_node_count = len(members(archive.description))
    return module


def _note_scopes(layer: Any, name: str, scopes: dict[str, str]) -> None:
    """Have each call of a layer tell its name scope, which TensorFlow numbers so that names alone are ambiguous."""
    call = layer.call

    @functools.wraps(call)
    def noting(*args: Any, **kwargs: Any) -> Any:
        # An op that is no layer has no scope but the model's.
        is_scoped = "/" in tf.get_current_name_scope()
        with contextlib.nullcontext() if is_scoped else tf.name_scope(layer.name):
            scopes[tf.get_current_name_scope()] = name
            return call(*args, **kwargs)

    layer.call = noting


def _states(version: MajorVersion, model: Any) -> dict[str, Any]:
    """The variables in which stateful recurrent layers carry over from one call to the next."""
    states = {}
    for layer in model._flatten_layers():
        if isinstance(layer, version.keras.layers.RNN) and layer.stateful:
            for index, state in enumerate(tf.nest.flatten(layer.states)):
                name = f"{layer.name}{STATE_MARK}{index}"
                if name in states:
                    raise ModelError(f"several nested models have a stateful layer {layer.name!r}; rename them")
                states[name] = version.tf_variable(state)
    return states


def _trace(model: Any, inputs: Mapping[str, Any], read_inputs: Sequence[str], states: Sequence[Any]) -> Any:
    """The model as a function from inputs and states to outputs and states."""

    def infer(given: Sequence[Any], carried: Sequence[Any]) -> list[Any]:
        for state, value in zip(states, carried, strict=True):
            state.assign(value)
        named = dict(zip(inputs, given, strict=True))
        arguments = [named[name] for name in read_inputs]
        outputs = tf.nest.flatten(model(arguments if len(arguments) > 1 else arguments[0], training=False))
        if not all(isinstance(output, tf.Tensor) for output in outputs):
            raise ModelError("the model has a sparse or ragged output, and irc has only dense tensors")
        return [*outputs, *(state.read_value() for state in states)]

    specs = ([tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors] for tensors in (inputs.values(), states))
    return tf.function(infer, autograph=False).get_concrete_function(*specs)


def _import(function: Any, captures: Captures, inputs: list[str], outputs: list[str], options: LoadOptions) -> Module:
    placeholders = dict(zip(inputs, function.inputs, strict=False))  # the captured tensors follow
    parse = tensorflow_graph.Tensor.parse
    signature = Signature(
        {name: parse(tensor.name) for name, tensor in placeholders.items()},
        {name: parse(tensor.name) for name, tensor in zip(outputs, function.outputs, strict=True)},
    )
    shapes = {
        name: ["batch" if size is None and axis == 0 else size for axis, size in enumerate(tensor.shape)]
        for name, tensor in placeholders.items()
    }
    traced = attrs.evolve(
        options,
        inputs=[name for name in options.inputs or inputs if name not in options.freeze],
        outputs=None,
        input_shapes={**shapes, **options.input_shapes},
        freeze={**captures.tensors, **options.freeze},
    )
    data = memoryview(captures.graph_def.SerializeToString())
    return convert(
        tensorflow_graph.Graph(*read_message("GraphDef", data, "a Keras model")), traced, signature, captures
    )
