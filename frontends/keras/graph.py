"""A model's description as calls of layers, in one form for all versions of Keras."""

from __future__ import annotations

import collections
import graphlib
from collections.abc import Collection, Iterable
from typing import Any

import attrs
from keras import tree

from irc.ir import ModelError

MODELS = ("Functional", "Model", "Sequential")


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
    return [item for item in tree.flatten(structure) if isinstance(item, Port)]


def layer_name(description: Any) -> str:
    config = description["config"]
    return str(description.get("name") or (config.get("name") if isinstance(config, dict) else None) or "sequential")


def members(model: Any) -> list[Any]:
    """The descriptions of a model's layers. Before Keras 2.2.3, they were all there was to a Sequential."""
    config = model["config"]
    return list(config if isinstance(config, list) else config["layers"])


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
            key: Call(_keras_3_ports(node["args"]), _keras_3_ports(node["kwargs"])) if is_keras_3 else _old_call(node)
            for key, node in nodes.items()
        }
        self.inputs, outputs = _listed_ports(config["input_layers"]), _listed_ports(config["output_layers"])
        # Some versions count a nested model's own construction as its first call, and Keras 3 only in the outputs.
        first: dict[str, int] = collections.defaultdict(lambda: 1)
        for port in ports_in([outputs, *(call.ports for call in calls.values())]):
            if port.layer not in self.layers:
                raise ModelError(f"the model uses a layer {port.layer!r} that it does not describe")
            kind = self.layers[port.layer]["class_name"]
            if kind not in MODELS or (kind == "Sequential" if is_keras_3 else port.call == 0):
                first[port.layer] = 0

        def renumbered(structure: Any) -> Any:
            return tree.map_structure(
                lambda x: attrs.evolve(x, call=x.call - first[x.layer]) if isinstance(x, Port) else x, structure
            )

        self.outputs = renumbered(outputs)
        for key, call in calls.items():
            self.calls[key] = call if is_keras_3 else Call(renumbered(call.args), renumbered(call.kwargs))

    def names(self) -> dict[str, Port]:
        """A layer's results go by its name, then `name:1` and so on. The model's outputs come first."""
        counts: dict[tuple[str, int], int] = dict.fromkeys(self.calls, 1)
        for port in ports_in([self.inputs, self.outputs, *(call.ports for call in self.calls.values())]):
            counts[port.layer, port.call] = max(counts.get((port.layer, port.call), 1), min(port.index + 1, 1024))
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
            return item[2]
        if [type(part) for part in item[:3]] == [str, int, int]:
            return Port(*item[:3])
        return [_listed_ports(part) for part in item]
    if isinstance(item, dict):
        return {key: _listed_ports(part) for key, part in item.items()}
    return item


def _old_call(node: Any) -> Call:
    """Before Keras 3, a node is the first argument, and each tensor in it repeats the keyword arguments."""
    entry = node
    while not (isinstance(entry, list) and isinstance(entry[0], str)):
        entry = next(iter(entry.values())) if isinstance(entry, dict) else entry[0]
    first = _listed_ports(node)
    is_lone = entry is not node and isinstance(first, list) and len(first) == 1
    return Call([first[0] if is_lone else first], _listed_ports(entry[3]) if len(entry) > 3 else {})


def _keras_3_ports(item: Any) -> Any:
    if isinstance(item, list):
        return [_keras_3_ports(part) for part in item]
    if not isinstance(item, dict):
        return item
    if item.get("class_name") == "__keras_tensor__":
        return Port(*item["config"]["keras_history"])
    return {key: _keras_3_ports(part) for key, part in item.items()}
