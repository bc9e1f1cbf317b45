"""Traces a rebuilt Keras model, and has the TensorFlow frontend import the trace."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import keras
import tensorflow as tf

from irc.frontends.keras.archive import open_archive
from irc.frontends.keras.assembly import Assembler, blaming
from irc.frontends.keras.cut import STATE_MARK, Cut, named_inputs
from irc.frontends.keras.graph import MODELS, Graph, members
from irc.frontends.keras.stand_ins import keras_2_hard_sigmoid
from irc.frontends.keras.weights import load_weights
from irc.frontends.options import LoadOptions
from irc.frontends.tensorflow.containers import import_graphdef
from irc.frontends.tensorflow.graph import Tensor
from irc.frontends.tensorflow.request import Signature, next_name
from irc.ir import ModelError, Module, OptionError


def trace_file(path: Path, options: LoadOptions) -> Module:
    if keras.backend.backend() != "tensorflow":
        raise OptionError(f"Keras is set to run on {keras.backend.backend()}; set KERAS_BACKEND=tensorflow")
    if options.weights is not None:
        raise OptionError("--weights: a Keras model brings its own weights")
    # Bidirectional copies its layer through Keras's serialiser, which must know our activation.
    own_objects = {keras_2_hard_sigmoid.__name__: keras_2_hard_sigmoid}
    with blaming(f"{path} is damaged, or is no Keras model"), keras.saving.custom_object_scope(own_objects):
        archive = open_archive(path)
        if archive.description["class_name"] not in MODELS:
            raise ModelError(
                f"the model is a {archive.description['class_name']}, a class whose code the file does not hold; "
                "export it from Keras as a SavedModel"
            )
        cut = Cut(Graph(archive.description), archive.version, options)
        assembler = Assembler(archive.version)
        model = cut.assemble(assembler)
        load_weights(archive, assembler.built)
        archive.weights.file.close()
    states = _states(model)
    options.check_names({*cut.graph.names(), *states})
    # With --inputs, state that it does not name stays at its initial zeros.
    states = {name: state for name, state in states.items() if options.inputs is None or name in named_inputs(options)}
    with blaming("TensorFlow cannot trace the model"):
        function = _trace(model, list(states.values()))
        graph_def = function.graph.as_graph_def().SerializeToString()
    module = _import(graph_def, function, [*cut.inputs, *states], [*cut.outputs, *map(next_name, states)], options)
    module.defaults = {name: state.numpy() for name, state in states.items() if name in module.input_names}
    module.source_node_count = len(members(archive.description))
    return module


def _layers(model: Any) -> list[Any]:
    return [operation for operation in model.operations if isinstance(operation, keras.Layer)]


def _states(model: Any) -> dict[str, Any]:
    """The variables in which stateful recurrent layers carry over from one call to the next."""
    return {
        f"{layer.name}{STATE_MARK}{index}": state
        for outer in _layers(model)
        for layer in outer._flatten_layers()
        if isinstance(layer, keras.layers.RNN) and layer.stateful
        for index, state in enumerate(keras.tree.flatten(layer.states))
    }


def _trace(model: Any, states: Sequence[Any]) -> Any:
    """The model as a pure function from inputs and states to outputs and states, whose weights are constants."""
    variables = {id(variable): variable for layer in _layers(model) for variable in layer.variables}
    values = [(variable, variable.numpy()) for variable in (*variables.values(), *_states(model).values())]

    def infer(inputs: Any, carried: Any) -> Any:
        constants = [(variable, tf.constant(value)) for variable, value in values]
        with keras.StatelessScope([*constants, *zip(states, carried, strict=True)]) as scope:
            outputs = model(inputs)
        return [*outputs, *map(scope.get_current_value, states)]

    specs = ([tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors] for tensors in (model.inputs, states))
    return tf.function(infer, autograph=False).get_concrete_function(*specs)


def _import(graph_def: bytes, function: Any, inputs: list[str], outputs: list[str], options: LoadOptions) -> Module:
    placeholders = dict(zip(inputs, function.inputs, strict=False))  # the captured tensors follow
    signature = Signature(
        {name: Tensor.parse(tensor.name) for name, tensor in placeholders.items()},
        {name: Tensor.parse(tensor.name) for name, tensor in zip(outputs, function.outputs, strict=True)},
    )
    shapes = {
        name: ["batch" if size is None and axis == 0 else size for axis, size in enumerate(tensor.shape)]
        for name, tensor in placeholders.items()
    }
    captured = {inner.op.name: outer.numpy() for outer, inner in function.graph.captures if inner.op.type != "Const"}
    traced = attrs.evolve(
        options,
        inputs=[name for name in options.inputs or inputs if name not in options.freeze],
        outputs=None,
        input_shapes={**shapes, **options.input_shapes},
        freeze={**captured, **options.freeze},
    )
    return import_graphdef(graph_def, traced, signature, "a Keras model")
