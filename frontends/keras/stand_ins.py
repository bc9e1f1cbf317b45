"""Replacements for what Keras 3 lacks, or computes otherwise than the model expects."""

from __future__ import annotations

import functools
import inspect
import operator
import re
from collections.abc import Callable
from typing import Any

import attrs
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


def scope_name(name: str) -> str:
    """A layer's name without the slashes that Keras 2 allowed, or anything else that TensorFlow rejects."""
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII).lstrip("_-") or "layer"


def keras_2_hard_sigmoid(x: Any) -> Any:
    """Keras 3 changed the slope to 1/6."""
    return tf.clip_by_value(0.2 * x + 0.5, 0.0, 1.0)


class TimeDistributed(keras.layers.TimeDistributed):  # type: ignore[misc]
    """Folds time into the batch. Keras 3 unrolls a static length, and traces a dynamic one wrongly."""

    def call(self, inputs: Any, training: bool = False, mask: Any = None) -> Any:
        def folded(x: Any) -> Any:
            batch, steps, *rest = keras.ops.shape(x)
            return tf.reshape(x, [batch * steps, *rest])

        given = {"training": training, "mask": None if mask is None else folded(mask)}
        accepted = inspect.signature(self.layer.call).parameters
        y = self.layer(folded(inputs), **{key: value for key, value in given.items() if key in accepted})
        return tf.reshape(y, [*keras.ops.shape(inputs)[:2], *keras.ops.shape(y)[1:]])


@attrs.frozen
class Function:
    """A TensorFlow function that stands between layers."""

    function: Callable[..., Any]
    name: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Keras takes no argument that mixes tensors and numbers, so the tensors travel apart.
        items = keras.tree.flatten([args, kwargs])

        def call(tensors: list[Any]) -> Any:
            given = iter(tensors)
            filled = [next(given) if isinstance(item, keras.KerasTensor) else item for item in items]
            positional, keywords = keras.tree.pack_sequence_as([args, kwargs], filled)
            return self.function(*positional, **keywords)

        return _Call(call, scope_name(self.name))([item for item in items if isinstance(item, keras.KerasTensor)])


class _Call(keras.Layer):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        super().__init__(name=name, autocast=False)
        self._function = function

    def call(self, tensors: list[Any]) -> Any:
        return self._function(tensors)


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
