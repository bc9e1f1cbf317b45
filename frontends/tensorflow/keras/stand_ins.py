"""What Keras 2 had and Keras 3 lacks, or computes differently."""

from __future__ import annotations

import functools
import inspect
import operator
import re
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from google.protobuf import json_format

from irc.frontends.lowering import Unsupported

# Only these can be named by a TFOpLambda. None reads a file or calls back into Python.
_FUNCTIONS = re.compile(
    r"(compat\.v1\.)?((math|nn|linalg|signal)\.[a-z]\w*|image\.resize\w*|broadcast_to|cast|clip_by_value|concat"
    r"|convert_to_tensor|einsum|expand_dims|fill|gather|gather_nd|identity|one_hot|ones|ones_like|pad|range|realdiv"
    r"|repeat|reshape|reverse|roll|shape|slice|split|squeeze|stack|stop_gradient|strided_slice|tile|transpose|unstack"
    r"|where|zeros|zeros_like)"
)


def keras_2_hard_sigmoid(x: Any) -> Any:
    """Keras 3 changed the slope to 1/6."""
    return tf.clip_by_value(0.2 * x + 0.5, 0.0, 1.0)


class Function(keras.Layer):  # type: ignore[misc]
    """A TensorFlow function as a layer."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        super().__init__(name=name, autocast=False)
        self._function = function
        self._convert_input_args = False
        self._allow_non_tensor_positional_args = True

    def call(self, arguments: Any, keywords: Any) -> Any:
        return self._function(*arguments, **keywords)


def _subscript(x: Any, slice_spec: Any, **_: Any) -> Any:
    def index(part: Any) -> Any:
        return slice(part["start"], part["stop"], part["step"]) if isinstance(part, dict) else part

    return x[tuple(map(index, slice_spec)) if isinstance(slice_spec, list | tuple) else index(slice_spec)]


_OPERATORS: dict[str, Callable[..., Any]] = {
    "__operators__.add": lambda x, y, name=None: x + y,
    "__operators__.eq": lambda x, other: tf.equal(x, other),
    "__operators__.ne": lambda x, other: tf.not_equal(x, other),
    "__operators__.getitem": _subscript,
}


def named_function(config: Any) -> Function:
    """A TFOpLambda or SlicingOpLambda, which Keras 2 made of each TensorFlow call between layers."""
    name = config["function"]
    function = _OPERATORS.get(name) or (operator.attrgetter(name)(tf) if _FUNCTIONS.fullmatch(name) else None)
    if not inspect.isfunction(function):
        raise Unsupported(f"it calls tf.{name}")
    return Function(function, config["name"])


def graph_node(config: Any) -> Function:
    """A TensorFlowOpLayer, its forerunner, which holds one node of a graph."""
    return Function(functools.partial(_add_node, config), config["name"])


def _add_node(config: Any, tensors: Any) -> Any:
    node = json_format.ParseDict(config["node_def"], tf.compat.v1.NodeDef())
    operands = list(keras.tree.flatten(tensors))
    for position, value in sorted((int(key), value) for key, value in config["constants"].items()):
        is_float = tf.constant(value).dtype.is_floating and "T" in node.attr
        operands.insert(position, tf.constant(value, tf.as_dtype(node.attr["T"].type) if is_float else None))
    outputs = tf.compat.v1.get_default_graph().create_op(node.op, operands, attrs=dict(node.attr)).outputs
    return outputs[0] if len(outputs) == 1 else outputs


STAND_INS = {"TFOpLambda": named_function, "SlicingOpLambda": named_function, "TensorFlowOpLayer": graph_node}
