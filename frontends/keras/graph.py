"""A model's description as calls of layers, in one form for all versions of Keras."""

from __future__ import annotations

import collections
import graphlib
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import attrs

from irc.ir import ModelError

MODELS = ("Functional", "Model", "Sequential")
_FUNCTION_LAYERS = ("TFOpLambda", "SlicingOpLambda")
# Each result of a layer gets a name, so a damaged index could otherwise exhaust memory.
_MAX_RESULTS = 1024


@attrs.frozen
class Port:
    """One result of one call of a layer."""

    layer: str
    call: int = 0
    index: int = 0


@attrs.frozen
class Call:
    args: list[Any]
    kwargs: dict[str, Any]

    @property
    def ports(self) -> list[Port]:
        return ports_in([self.args, self.kwargs])


def ports_in(structure: Any) -> list[Port]:
    """The ports in nested lists and dictionaries. Keras takes the latter in the order of their keys."""
    if isinstance(structure, dict):
        structure = [structure[key] for key in sorted(structure)]
    if isinstance(structure, list | tuple):
        return [port for part in structure for port in ports_in(part)]
    return [structure] if isinstance(structure, Port) else []


def map_ports(function: Callable[[Port], Any], structure: Any) -> Any:
    if isinstance(structure, dict):
        return {key: map_ports(function, part) for key, part in structure.items()}
    if isinstance(structure, list):
        return [map_ports(function, part) for part in structure]
    return function(structure) if isinstance(structure, Port) else structure


def layer_name(description: Any) -> str:
    config = description["config"]
    return str(description.get("name") or (config.get("name") if isinstance(config, dict) else None) or "sequential")


def members(model: Any) -> list[Any]:
    """The descriptions of a model's layers. Before Keras 2.2.3, they were all there was to a Sequential."""
    config = model["config"]
    return list(config if isinstance(config, list) else config["layers"])


def inner_layers(description: Any) -> list[Any]:
    """The descriptions of the layers directly within a model, a wrapper or a recurrent layer."""
    if description["class_name"] in MODELS:
        return members(description)
    config = description["config"]
    held = [config.get(key) for key in ("layer", "backward_layer", "cell")]
    for key in ("cells", "layers"):
        held += config[key] if isinstance(config.get(key), list) else []
    return [item for item in held if isinstance(item, dict) and "class_name" in item]


def walk(description: Any) -> Iterator[Any]:
    """A description and all within it, each before its inner layers."""
    yield description
    for inner in inner_layers(description):
        yield from walk(inner)


class Graph:
    def __init__(self, model: Any) -> None:
        self.layers: dict[str, Any] = {layer_name(layer): layer for layer in members(model)}
        if len(self.layers) != len(members(model)):
            raise ModelError("two layers of the model have the same name")
        self.calls: dict[tuple[str, int], Call] = {}
        self.inputs: Any
        self.outputs: Any
        """Ports, in the lists and dictionaries that the model takes and gives."""
        if model["class_name"] == "Sequential":
            self._chain(model)
        else:
            self._link(model["config"])

    def _chain(self, model: Any) -> None:
        name, first = next(iter(self.layers.items()))
        if first["class_name"] != "InputLayer":
            config, name = first["config"], f"{name}_input"
            shape = _first_shape(model) or model.get("build_config", {}).get("input_shape")
            dtype = config.get("input_dtype") or ("int32" if config.get("dtype") == "int32" else "float32")
            implied = {"class_name": "InputLayer", "config": {"batch_shape": shape, "dtype": dtype}}
            self.layers = {name: implied} | self.layers
        self.inputs = self.outputs = Port(name)
        for following in list(self.layers)[1:]:
            self.calls[following, 0] = Call([self.outputs], {})
            self.outputs = Port(following)

    def _link(self, config: Any) -> None:
        nodes = {
            (name, call): node
            for name, layer in self.layers.items()
            for call, node in enumerate(layer["inbound_nodes"])
        }
        is_keras_3 = any(isinstance(node, dict) and "args" in node for node in nodes.values())
        calls = {
            (name, call): _keras_3_call(node) if is_keras_3 else _old_call(node, self.layers[name]["class_name"])
            for (name, call), node in nodes.items()
        }
        self.inputs, outputs = _listed_ports(config["input_layers"]), _listed_ports(config["output_layers"])
        # Some versions count a nested model's own construction as its first call, and Keras 3 only in the outputs.
        first: dict[str, int] = collections.defaultdict(lambda: 1)
        for port in ports_in([outputs, *(call.ports for call in calls.values())]):
            if port.layer not in self.layers:
                raise ModelError(f"the model uses a layer {port.layer!r} that it does not describe{self._cause()}")
            kind = self.layers[port.layer]["class_name"]
            if kind not in MODELS or (kind == "Sequential" if is_keras_3 else port.call == 0):
                first[port.layer] = 0

        def renumbered(structure: Any) -> Any:
            return map_ports(lambda port: attrs.evolve(port, call=port.call - first[port.layer]), structure)

        self.outputs = renumbered(outputs)
        for key, call in calls.items():
            self.calls[key] = call if is_keras_3 else Call(renumbered(call.args), renumbered(call.kwargs))

    def _cause(self) -> str:
        if not any("shared_object_id" in layer for layer in self.layers.values()):
            return ""
        return "; in HDF5, Keras 2 loses the connections of a layer that nested models share, so save it as .keras"

    def names(self) -> dict[str, Port]:
        """A layer's results go by its name, then `name:1` and so on. The model's outputs come first."""
        counts: dict[tuple[str, int], int] = dict.fromkeys(self.calls, 1)
        for port in ports_in([self.inputs, self.outputs, *(call.ports for call in self.calls.values())]):
            counts[port.layer, port.call] = max(
                counts.get((port.layer, port.call), 1), min(port.index + 1, _MAX_RESULTS)
            )
        ports = [Port(layer, call, index) for (layer, call), count in counts.items() for index in range(count)]
        numbers: collections.Counter[str] = collections.Counter()
        names = {}
        for port in dict.fromkeys([*ports_in(self.outputs), *ports]):
            names[f"{port.layer}:{numbers[port.layer]}" if numbers[port.layer] else port.layer] = port
            numbers[port.layer] += 1
        return names

    def needed(self, outputs: Iterable[Port], given: Collection[Port]) -> tuple[list[tuple[str, int]], list[Port]]:
        """The calls that compute `outputs` from `given` ports, in order, and the inputs that they read besides."""
        inputs, pending = ports_in(self.inputs), list(outputs)
        reads: dict[tuple[str, int], list[tuple[str, int]]] = {}
        fed = set()
        while pending:
            port = pending.pop()
            key = port.layer, port.call
            if port in given or key in reads:
                continue
            if port in inputs:
                fed.add(port)
            elif key in self.calls:
                ports = [operand for operand in self.calls[key].ports if operand not in given]
                reads[key] = [(operand.layer, operand.call) for operand in ports]
                pending += ports
            else:
                raise ModelError(f"the model uses a result of layer {port.layer!r} that nothing computes")
        try:
            order = [key for key in graphlib.TopologicalSorter(reads).static_order() if key in reads]
        except graphlib.CycleError as cycle:
            raise ModelError(f"layer {cycle.args[1][0][0]!r} depends on its own result") from None
        return order, [port for port in inputs if port in fed]


def declared_shape(config: Any) -> Any:
    return config.get("batch_shape") or config.get("batch_input_shape")


def _first_shape(model: Any) -> Any:
    """The input shape of a Sequential that has no InputLayer."""
    first, config = members(model)[0], model["config"]
    shape = _first_shape(first) if first["class_name"] == "Sequential" else declared_shape(first["config"])
    return shape or (config.get("build_input_shape") if isinstance(config, dict) else None)


def _listed_ports(item: Any) -> Any:
    """Turn each `[layer, call, index]` into a port."""
    if isinstance(item, list):
        if item[:2] == ["_CONSTANT_VALUE", -1]:
            value = item[2]
            return {"class_name": "__tensor__", "config": {"value": value}} if isinstance(value, list) else value
        if [type(part) for part in item[:3]] == [str, int, int]:
            return Port(*item[:3])
        return [_listed_ports(part) for part in item]
    if isinstance(item, dict):
        return {key: _listed_ports(part) for key, part in item.items()}
    return item


def _old_call(node: Any, kind: str) -> Call:
    """Before Keras 3, a node is the first argument, and each tensor in it repeats the keyword arguments."""
    entry = node
    while not (isinstance(entry, list) and isinstance(entry[0], str)):
        entry = next(iter(entry.values())) if isinstance(entry, dict) else entry[0]
    first = _listed_ports(node)
    # A lone tensor is stored as a list of one, except for a TensorFlow function, which may really take such a list.
    is_lone = kind not in _FUNCTION_LAYERS and isinstance(first, list) and len(first) == 1
    return Call([first[0] if is_lone else first], _listed_ports(entry[3]) if len(entry) > 3 else {})


def _keras_3_call(node: Any) -> Call:
    return Call(_keras_3_ports(node["args"]), _keras_3_ports(node["kwargs"]))


def _keras_3_ports(item: Any) -> Any:
    if isinstance(item, list):
        return [_keras_3_ports(part) for part in item]
    if not isinstance(item, dict):
        return item
    if item.get("class_name") == "__keras_tensor__":
        return Port(*item["config"]["keras_history"])
    return {key: _keras_3_ports(part) for key, part in item.items()}
