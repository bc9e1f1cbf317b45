"""Builds Keras layers from their descriptions, and connects them."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from irc.frontends.keras import blaming
from irc.frontends.keras.graph import MODELS, Graph, Port, declared_shape, layer_name, map_ports, members, ports_in
from irc.frontends.keras.major_version import Config, MajorVersion
from irc.frontends.lowering import Unsupported
from irc.ir import Gap, UnsupportedError

_RUNS_CODE = "it stores or names Python code, which irc never runs"
REFUSED = {
    **dict.fromkeys(["Lambda", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "DenseFeatures"], _RUNS_CODE),
    **dict.fromkeys(["StringLookup", "TextVectorization"], "irc has no tensors of strings"),
    **dict.fromkeys(["Hashing", "HashedCrossing"], "it hashes strings, and irc has no tensors of those"),
    **dict.fromkeys(["DynamicEmbedding", "DynamicLookup"], "its vocabulary changes as it runs"),
    "TFSMLayer": "it reads another file",
}
# An HDF5 file names a class without its module, and many custom layers have these names. The built-in ones always
# store this setting.
_HALLMARKS = {
    "Attention": "use_scale",
    "AdditiveAttention": "use_scale",
    "LayerNormalization": "axis",
    "Normalization": "axis",
}
_NO_EFFECT = re.compile(r".*(initializer|regularizer|constraint)|(batch_)?input_shape|input_dtype|input_length")


class Assembler:
    def __init__(self, version: MajorVersion) -> None:
        self.version = version
        self.built: dict[int, Any] = {}
        """Each layer, by the identity of its description."""
        self._scopes: dict[str, str] = {}

    def connect(self, graph: Graph, calls: Sequence[tuple[str, int]], given: Mapping[Port, Any]) -> Mapping[Port, Any]:
        """The symbolic results of `calls`, with the `given` ones."""
        self.build_all([graph.layers[name] for name, _ in calls])
        tensors = dict(given)
        for name, number in calls:
            layer, call = self.built[id(graph.layers[name])], graph.calls[name, number]
            with blaming(f"layer {name!r} does not fit its inputs"):
                args, kwargs = self._decode(map_ports(tensors.__getitem__, [call.args, call.kwargs]))
                results = layer(*args, **self.version.keywords(layer, kwargs))
            for index, tensor in enumerate(tf.nest.flatten(results)):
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

    def declared_input(self, description: Any, shape: Sequence[int | None] | None = None) -> Any:
        config = self._decode(description["config"])
        dtype = config.get("dtype") or config.get("input_dtype") or "float32"
        return self.new_input(layer_name(description), shape or declared_shape(config), dtype)

    def new_input(self, name: str, shape: Sequence[int | None], dtype: Any) -> Any:
        return self.version.keras.Input(batch_shape=tuple(shape), dtype=dtype, name=self._scope(f"{name} input"))

    def _scope(self, name: str) -> str:
        """A name that TensorFlow accepts, and that stands for no other."""
        scope = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII).lstrip("_-") or "layer"
        while self._scopes.setdefault(scope, name) != name:
            scope += "_"
        return scope

    def _layer(self, description: Any) -> Any:
        if id(description) not in self.built:
            is_model = description["class_name"] in MODELS
            self.built[id(description)] = self._model(description) if is_model else self._construct(description)
        return self.built[id(description)]

    def _construct(self, description: Any) -> Any:
        kind, module, stored = description["class_name"], description.get("module"), description["config"]
        _check_is_built_in(kind, module, stored)
        config = {key: value for key, value in stored.items() if not _NO_EFFECT.fullmatch(key)}
        cls, config = self.version.resolve(kind, module, config)
        config = self._arguments(cls, config)
        try:
            layer = cls(**config)
        except (TypeError, ValueError) as error:
            # Constructors also take settings that their signatures do not show, so only they can tell.
            for key in sorted(config.keys() - _parameters(cls)):
                if re.search(rf"\b{re.escape(key)}\b", str(error)):
                    raise Unsupported(f"the installed Keras does not know its setting {key!r}") from None
            raise
        self.version.finish(layer)
        return layer

    def _arguments(self, cls: type, config: Config) -> Config:
        known = _parameters(cls)
        # A setting from another release does nothing while it is None.
        arguments: Config = self._decode(
            {key: item for key, item in config.items() if key in known or item is not None}
        )
        for key, item in arguments.items():
            if key.endswith("activation") and isinstance(item, str):
                arguments[key] = self.version.activation(item)
        if "data_format" in inspect.signature(cls).parameters:
            arguments.setdefault("data_format", "channels_last")  # else the user's keras.json would decide
        if arguments.get("name"):
            arguments["name"] = self._scope(arguments["name"])
        return arguments

    def _model(self, description: Any) -> Any:
        keras, name = self.version.keras, self._scope(layer_name(description))
        described = members(description)
        if description["class_name"] == "Sequential":
            inputs = [self.declared_input(layer) for layer in described if layer["class_name"] == "InputLayer"]
            layers = self.build_all([layer for layer in described if layer["class_name"] != "InputLayer"])
            return keras.Sequential([*inputs, *layers], name=name)
        graph = Graph(description)
        given = {port: self.declared_input(graph.layers[port.layer]) for port in ports_in(graph.inputs)}
        calls, _ = graph.needed(ports_in(graph.outputs), given)
        tensors = self.connect(graph, calls, given)
        inputs, outputs = map_ports(tensors.__getitem__, [graph.inputs, graph.outputs])
        model = keras.Model(_unwrapped(inputs), _unwrapped(outputs), name=name)
        # Keras orders layers by a search of the graph, which takes another path once arguments have become keywords.
        ranks = {id(self.built.get(id(layer))): rank for rank, layer in enumerate(described)}
        self.version.tracked_layers(model).sort(key=lambda layer: ranks.get(id(layer), -1))
        return model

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
            case "__numpy__":
                array = np.array(config["value"], config["dtype"])
                return array if array.ndim else array.item()
            case "__tensor__":
                return tf.constant(config["value"], config.get("dtype"))
            case "__slice__":
                return slice(*self._decode([config["start"], config["stop"], config["step"]]))
            case "__ellipsis__":
                return ...
            case "DTypePolicy" | "FloatDTypePolicy" | "Policy":
                return config["name"]
            case "QuantizedDTypePolicy" | "QuantizedFloat8DTypePolicy" | "DTypePolicyMap":
                raise Unsupported("it is quantised")
            case "function":
                return self.version.activation(config, item.get("module"))
            case "__lambda__":
                raise Unsupported(_RUNS_CODE)
        try:
            return self._layer(item)
        except Unsupported as reason:
            raise Unsupported(f"of a {item['class_name']}: {reason}") from None


def _check_is_built_in(kind: str, module: str | None, config: Config) -> None:
    if kind in REFUSED:
        raise Unsupported(REFUSED[kind])
    is_foreign = module is not None and module.partition(".")[0] not in ("keras", "tf_keras")
    if is_foreign or (kind in _HALLMARKS and _HALLMARKS[kind] not in config):
        raise Unsupported("it is a custom layer, and irc runs no custom code")
    if kind == "IntegerLookup" and any(isinstance(config.get(key), str) for key in ("vocabulary", "idf_weights")):
        raise Unsupported("its vocabulary is in another file")


def _unwrapped(tensors: Any) -> Any:
    return tensors[0] if isinstance(tensors, list) and len(tensors) == 1 else tensors


@functools.cache
def _parameters(cls: type) -> set[str]:
    signatures = [inspect.signature(vars(base)["__init__"]) for base in cls.__mro__ if "__init__" in vars(base)]
    return {name for signature in signatures for name in signature.parameters}
