"""Builds Keras layers from their descriptions, and connects them."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from irc.frontends.keras.graph import MODELS, Graph, Port, declared_shape, layer_name, members, ports_in
from irc.frontends.keras.stand_ins import STAND_INS, TimeDistributed, keras_2_hard_sigmoid, scope_name
from irc.frontends.keras.upgrade import NEUTRAL, upgrade
from irc.frontends.lowering import Unsupported
from irc.ir import Error, Gap, ModelError, UnsupportedError

_RUNS_CODE = ("Lambda", "TorchModuleWrapper", "JaxLayer", "FlaxLayer")
_READS_FILES = ("TFSMLayer", "IndexLookup", "IntegerLookup", "StringLookup", "TextVectorization")
# In Keras 2 these handed their input's mask to the next layer.
_PASSED_MASKS_ON = (keras.layers.RNN, keras.layers.Bidirectional, keras.layers.TimeDistributed)
_COMMON_SETTINGS = ("name", "trainable", "dtype", "autocast")


@contextlib.contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Keras, TensorFlow and h5py raise every kind of exception on a damaged model."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        cause = " ".join(str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").split())[:400]
        raise ModelError(f"{subject} ({type(error).__name__}: {cause})") from error


class Assembler:
    def __init__(self, version: int) -> None:
        self.version = version
        self.built: dict[int, Any] = {}
        """Each layer, by the identity of its description."""
        self._shared: dict[int, Any] = {}

    def connect(self, graph: Graph, calls: Sequence[tuple[str, int]], given: Mapping[Port, Any]) -> Mapping[Port, Any]:
        """The symbolic results of `calls`, with the `given` ones."""
        self.build_all([graph.layers[name] for name, _ in calls])
        tensors = dict(given)
        for name, number in calls:
            layer, call = self.built[id(graph.layers[name])], graph.calls[name, number]
            with blaming(f"layer {name!r} does not fit its inputs"):
                arguments = keras.tree.map_structure(
                    lambda item: tensors[item] if isinstance(item, Port) else item, [call.args, call.kwargs]
                )
                results = _apply(layer, *self._decode(arguments))
            for index, tensor in enumerate(keras.tree.flatten(results)):
                tensors.setdefault(Port(name, number, index), tensor)
        return tensors

    def build_all(self, descriptions: Sequence[Any]) -> list[Any]:
        gaps: list[Gap] = []
        for description in {id(description): description for description in descriptions}.values():
            kind, name = description["class_name"], layer_name(description)
            try:
                with blaming(f"layer {name!r} ({kind}) has settings that Keras rejects"):
                    self._layer(description)
            except Unsupported as reason:
                gaps.append(Gap(kind, name, str(reason)))
            except UnsupportedError as nested:
                gaps += nested.gaps
        if gaps:
            remedy = "Cut these layers off with --inputs or --outputs, or export the model from Keras as a SavedModel."
            raise UnsupportedError("the Keras frontend", gaps, remedy)
        return [self.built[id(description)] for description in descriptions]

    def _layer(self, description: Any) -> Any:
        if id(description) not in self.built:
            key = description.get("shared_object_id", id(description))
            if key not in self._shared:
                self._shared[key] = self._build(description)
            self.built[id(description)] = self._shared[key]
        return self.built[id(description)]

    def _build(self, description: Any) -> Any:
        kind, stored = description["class_name"], description["config"]
        if kind in _RUNS_CODE:
            raise Unsupported("it stores Python code, which irc never runs")
        if kind in _READS_FILES:
            raise Unsupported("it can read other files")
        if kind in MODELS:
            return self._model(description)
        if kind in STAND_INS:
            return STAND_INS[kind](stored)
        kind, config = upgrade(kind, stored, self.version)
        cls = _find_class(kind, description.get("module"), is_op=self.version > 2 and "trainable" not in config)
        accepted = _settings_of(cls)
        for key in [key for key in config if key not in accepted]:
            if config.pop(key) not in (None, NEUTRAL.get(key)):
                raise Unsupported(f"the unknown setting {key!r} may change its result")
        if "data_format" in inspect.signature(cls.__init__).parameters:
            config.setdefault("data_format", "channels_last")  # else the user's keras.json would decide
        config = self._decode(config)
        for key in [key for key in config if key.endswith("activation") and isinstance(config[key], str)]:
            config[key] = self._activation(config[key])
        config["name"] = scope_name(config.get("name") or kind)
        trainable = config.pop("trainable", True)
        layer = cls(**config)
        if not trainable:
            layer.trainable = False  # it decides the order of weights in an HDF5 file
        if self.version < 3 and isinstance(layer, _PASSED_MASKS_ON):
            for inner in layer._flatten_layers():
                inner.supports_masking |= isinstance(inner, _PASSED_MASKS_ON)
        return layer

    def _model(self, description: Any) -> Any:
        name = scope_name(layer_name(description))
        if description["class_name"] == "Sequential":
            layers = [layer for layer in members(description) if layer["class_name"] != "InputLayer"]
            return keras.Sequential(self.build_all(layers), name=name)
        graph = Graph(description)
        given = {port: self.declared_input(graph, port) for port in ports_in(graph.inputs)}
        tensors = self.connect(graph, graph.needed(ports_in(graph.outputs), given)[0], given)
        inputs, outputs = keras.tree.map_structure(tensors.__getitem__, [graph.inputs, graph.outputs])
        return keras.Model(_unwrapped(inputs), _unwrapped(outputs), name=name)

    def declared_input(self, graph: Graph, port: Port, shape: Sequence[int | None] | None = None) -> Any:
        config = self._decode(graph.layers[port.layer]["config"])
        dtype = config.get("dtype") or config.get("input_dtype") or "float32"
        return keras.Input(batch_shape=tuple(shape or declared_shape(config)), dtype=dtype)

    def _activation(self, name: str) -> Any:
        if name == "hard_sigmoid" and self.version < 3:
            return keras_2_hard_sigmoid
        try:
            return keras.activations.get(name)
        except ValueError:
            raise Unsupported(f"its activation {name!r} is not one of Keras's own") from None

    def _decode(self, item: Any) -> Any:
        """Turn all that is marked with a class name into values and layers, so that Keras sees none of it."""
        if isinstance(item, list):
            return [self._decode(part) for part in item]
        if not isinstance(item, dict):
            return item
        if item.get("type") == "ndarray":
            return item["value"]
        if "class_name" not in item:
            return {key: self._decode(part) for key, part in item.items()}
        config: Any = item.get("config", item.get("items"))
        match item["class_name"]:
            case "__tuple__" | "TensorShape":
                return tuple(self._decode(config["value"] if isinstance(config, dict) else config))
            case "__numpy__" | "__tensor__":
                array = np.array(config["value"], config["dtype"])
                return array if array.ndim else array.item()
            case "__slice__":
                return slice(*self._decode([config["start"], config["stop"], config["step"]]))
            case "__ellipsis__":
                return ...
            case "DTypePolicy" | "FloatDTypePolicy" | "Policy":
                return config["name"]
            case "function" if item.get("module", "builtins").partition(".")[0] in ("builtins", "keras"):
                return self._activation(config)
            case "function" | "__lambda__":
                raise Unsupported("it stores or names Python code, which irc never runs")
        try:
            return self._layer(item)
        except Unsupported as reason:
            raise Unsupported(f"of a {item['class_name']}: {reason}") from None


def _apply(layer: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    # Augmentations default to training, and that default is stored as if it had been asked for.
    training = inspect.signature(layer.call).parameters.get("training") if isinstance(layer, keras.Layer) else None
    if training and (training.default is True or not kwargs.get("training")):
        kwargs = kwargs | {"training": False}
    if isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional) and args and isinstance(args[0], list):
        # Keras 2 lists the initial state among the inputs.
        args, kwargs = args[0][:1], kwargs | {"initial_state": args[0][1:]}
    return layer(*args, **kwargs)


def _unwrapped(tensors: Any) -> Any:
    return tensors[0] if isinstance(tensors, list) and len(tensors) == 1 else tensors


def _find_class(kind: str, module: str | None, is_op: bool) -> Any:
    """A class of Keras's own. An op, which `keras.ops` leaves between layers, may have a layer's name."""
    if module is None or module.partition(".")[0] in ("keras", "tf_keras"):
        public = TimeDistributed if kind == "TimeDistributed" else getattr(keras.layers, kind, None)
        if not is_op and isinstance(public, type) and issubclass(public, keras.Layer):
            return public
        found = [cls for cls in _own_classes() if cls.__name__ == kind and issubclass(cls, keras.Layer) != is_op]
        found = [cls for cls in found if cls.__module__ == module] or found
        if len(found) == 1 and (is_op or found[0].__module__.startswith("keras.src.applications.")):
            return found[0]
    raise Unsupported("Keras 3 has no such layer, and irc runs no custom code")


@functools.cache
def _own_classes() -> set[type]:
    found: set[type] = set()
    pending = [keras.Operation]
    while pending:
        found.add(cls := pending.pop())
        pending += cls.__subclasses__()
    return {cls for cls in found if cls.__module__.startswith("keras.")}


@functools.cache
def _settings_of(cls: type) -> set[str]:
    signatures = [inspect.signature(vars(base)["__init__"]) for base in cls.__mro__ if "__init__" in vars(base)]
    return {name for signature in signatures for name in signature.parameters}.union(_COMMON_SETTINGS)
