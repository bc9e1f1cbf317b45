"""Fills rebuilt layers with the weights that the file holds for them."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from irc.frontends.keras.archive import Archive, weight_names
from irc.frontends.keras.assembly import blaming
from irc.frontends.keras.graph import MODELS, layer_name, members
from irc.ir import Array, Gap, ModelError, UnsupportedError

_GATE = re.compile(r"(.*)_([WUb])_([icfozrh])(?::0)?")


def load_weights(archive: Archive, built: Mapping[int, Any]) -> None:
    """`built` has the layers that are needed, by the identity of their descriptions."""
    groups = dict(_zip_groups(archive.description, archive.weights)) if archive.is_zip else {}
    filled: set[int] = set()
    for description in members(archive.description):
        layer, name = built.get(id(description)), layer_name(description)
        if isinstance(layer, keras.Layer):
            with blaming(f"the weights of layer {name!r} do not fit it"):
                if archive.is_zip:
                    _load_described(description, groups.get(id(description)), built, filled)
                else:
                    _load_listed(layer, archive, archive.weights.get(name), filled)
    for layer in built.values():
        if isinstance(layer, keras.Layer) and not filled.issuperset(map(id, layer.weights)):
            raise ModelError(f"the file lacks weights of layer {layer.name!r}")
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()


def _zip_groups(model: Any, group: Any) -> Iterator[tuple[int, Any]]:
    """A `.keras` archive files layers under their class names, numbered in the model's order."""
    container = group.get("layers") or group.get("_layer_checkpoint_dependencies") or {}
    descriptions = members(model)
    for description, key in zip(descriptions, _keys([layer["class_name"] for layer in descriptions]), strict=True):
        yield id(description), container.get(key)


def _keys(class_names: Sequence[str]) -> Iterator[str]:
    seen: collections.Counter[str] = collections.Counter()
    for name in class_names:
        key = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()
        yield f"{key}_{seen[key]}" if seen[key] else key
        seen[key] += 1


def _load_described(description: Any, group: Any, built: Mapping[int, Any], filled: set[int]) -> None:
    if group is None or id(description) not in built:
        return
    if description["class_name"] not in MODELS:
        _load_attributes(built[id(description)], group, filled)
        return
    groups = dict(_zip_groups(description, group))
    for member in members(description):
        _load_described(member, groups[id(member)], built, filled)


def _load_attributes(owner: Any, group: Any, filled: set[int]) -> None:
    """Within a layer, each inner layer is filed under the attribute that holds it."""
    if isinstance(owner, keras.Model):
        owner, group = owner.layers, group["layers"]
    if isinstance(owner, list):
        for inner, key in zip(owner, _keys([type(inner).__name__ for inner in owner]), strict=True):
            if key in group:
                _load_attributes(inner, group[key], filled)
    elif isinstance(owner, keras.Layer) and owner.weights:
        inner_weights = {id(weight) for inner in owner._layers for weight in getattr(inner, "weights", ())}
        if own := set(map(id, owner.weights)) - inner_weights:
            owner.load_own_variables({key: array[()] for key, array in group["vars"].items()})
            filled.update(own)
        for key in group:
            _load_attributes(getattr(owner, key, None) or getattr(owner, f"_{key}", None), group[key], filled)


def _load_listed(layer: Any, archive: Archive, group: Any, filled: set[int]) -> None:
    """An HDF5 model lists a layer's weights, the trainable ones first."""
    names = [] if group is None else weight_names(group)
    arrays = {name: group[name][()] for name in names}
    stored = list(_joined_gates(arrays) if archive.version < 2 else arrays.values())
    variables = [*layer.trainable_weights, *layer.non_trainable_weights]
    if len(stored) != len(variables):
        raise ModelError(f"layer {layer.name!r} has {len(variables)} weights, but the file holds {len(stored)}")
    inner_layers = layer._flatten_layers()
    if archive.is_theano:
        _check_theano(inner_layers)
    owners = {
        id(inner.kernel): inner for inner in inner_layers if hasattr(inner, "strides") and hasattr(inner, "kernel")
    }
    for variable, array in zip(variables, stored, strict=True):
        convolution = owners.get(id(variable))
        variable.assign(_kernel(convolution, array, archive) if convolution else array)
        filled.add(id(variable))


def _joined_gates(arrays: Mapping[str, Array]) -> Iterator[Array]:
    """Keras 1 gave each gate of an LSTM or GRU arrays of its own."""
    parts: dict[tuple[str, ...], dict[str, Array]] = collections.defaultdict(dict)
    for name, array in arrays.items():
        match = _GATE.fullmatch(name)
        parts[match.group(1, 2) if match else (name,)][match[3] if match else "i"] = array
    for gates in parts.values():
        yield np.concatenate([gates[gate] for gate in "ifcozrh" if gate in gates], -1)


def _kernel(layer: Any, array: Array, archive: Archive) -> Array:
    rank = len(layer.kernel_size)
    if archive.version < 2 and rank == 1:
        is_current = array.shape[:2] == (layer.kernel_size[0], 1) and array.shape[3] == layer.filters
        array = array[:, 0] if is_current else array[..., 0].T
    elif archive.version < 2 and layer.data_format == "channels_first":
        array = array.transpose(*range(2, array.ndim), 1, 0)
    # Theano convolves where TensorFlow correlates.
    return np.flip(array, tuple(range(rank))) if archive.is_theano else array


def _check_theano(layers: Sequence[Any]) -> None:
    for layer in layers:
        kind, window = type(layer).__name__, getattr(layer, "kernel_size", None)
        is_centred = window and max(layer.strides) == 1 and all(size % 2 for size in window)
        pads_otherwise = getattr(layer, "padding", None) == "same" and not is_centred
        if pads_otherwise or kind.startswith(("Separable", "Depthwise")):
            reason = "the model comes from Theano, which places this window otherwise than TensorFlow"
            raise UnsupportedError("the Keras frontend", [Gap(kind, layer.name, reason)])
