"""Reads the weights of an HDF5 model, which lists all those of each outermost layer, the trainable ones first.

That order depends on what was frozen, and files record it only in part. So names decide where they can. They cannot
always, since a weight keeps its name when its layer is renamed.
"""

from __future__ import annotations

import collections
import operator
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from irc.frontends.keras import keras1
from irc.frontends.keras.archive import weight_names
from irc.frontends.keras.graph import MODELS, layer_name, members, walk
from irc.frontends.keras.major_version import MajorVersion
from irc.ir import ModelError

_PART = re.compile(r"(?:^|/)(query|key|value|gate|attention_output|forward|backward)(?=[/_])")


class _Name(NamedTuple):
    """What `block/attention/query/kernel:0` tells of a weight."""

    layer: str
    part: str
    """The projection of an attention layer, or the direction of a recurrent one."""
    role: str

    @classmethod
    def of(cls, path: str, layer: str) -> _Name:
        parts = _PART.findall(path)
        return cls(layer, parts[-1] if parts else "", path.rpartition("/")[2].partition(":")[0])


def load_listed_weights(version: MajorVersion, description: Any, layers: Mapping[int, Any]) -> None:
    """`layers` are by the identity of their descriptions."""
    archive, layer, name = version.archive, layers[id(description)], layer_name(description)
    group = archive.weights.get(name)
    arrays = {} if group is None else {key: group[key][()] for key in weight_names(group)}
    if archive.release < (2,):
        arrays = keras1.join_gates(arrays)

    weights = [*layer.trainable_weights, *layer.non_trainable_weights]
    first_uses = _first_uses(description, layers) if len(arrays) < len(weights) else {}
    listed = [weight for weight in weights if id(weight) not in first_uses]
    if len(arrays) != len(listed):
        raise ModelError(f"layer {name!r} has {len(weights)} weights, but the file holds {len(arrays)}")

    names = _pair(listed, list(arrays), _owners(description, layers))
    stored = {id(weight): arrays[name] for weight, name in zip(listed, names, strict=True)}
    values = [stored[first_uses.get(id(weight), id(weight))] for weight in weights]
    for weight, value in zip(weights, version.convert_weights(layer, weights, values), strict=True):
        weight.assign(value)


def _first_uses(outermost: Any, layers: Mapping[int, Any]) -> dict[int, int]:
    """A layer that nested models share is described in each, and listed once. Maps its later weights to the first."""
    first: dict[tuple[str, str], Any] = {}
    uses: dict[int, int] = {}
    for description in walk(outermost):
        layer = layers.get(id(description))
        if layer is not None and layer.built and description["class_name"] not in MODELS:
            original = first.setdefault((description["class_name"], layer_name(description)), layer)
            if original is not layer:
                uses |= zip(map(id, layer.weights), map(id, original.weights), strict=True)
    return uses


def _owners(outermost: Any, layers: Mapping[int, Any]) -> dict[int, str]:
    """For each weight, the name of the innermost layer of a model that holds it."""
    nested = [member for model in walk(outermost) if model["class_name"] in MODELS for member in members(model)]
    owners: dict[int, str] = {}
    for description in (outermost, *nested):
        if id(description) in layers:
            owners |= dict.fromkeys(map(id, layers[id(description)].weights), layer_name(description))
    return owners


def _pair(weights: Sequence[Any], names: Sequence[str], owners: Mapping[int, str]) -> Sequence[str]:
    """The stored name of each weight, by as much of the names as agrees, and else by position."""
    folders = {folder for name in names for folder in _folders(name)}
    stored_as = {owner: _former_name(owner, folders) for owner in set(owners.values())}
    known = set(stored_as.values())
    wanted = [_Name.of(getattr(weight, "path", weight.name), stored_as[owners[id(weight)]]) for weight in weights]
    stored = [_Name.of(name, next((folder for folder in _folders(name) if folder in known), "")) for name in names]
    for fields in (("layer", "part", "role"), ("layer", "role"), ("part", "role"), ("role",)):
        key = operator.attrgetter(*fields)
        if order := _match(list(map(key, wanted)), list(map(key, stored))):
            return [names[position] for position in order]
    return names


def _match(wanted: Sequence[Hashable], stored: Sequence[Hashable]) -> list[int] | None:
    """Where each wanted key is stored, if the two hold the same keys. Equal keys pair in order."""
    if collections.Counter(wanted) != collections.Counter(stored):
        return None
    positions: dict[Hashable, collections.deque[int]] = collections.defaultdict(collections.deque)
    for position, key in enumerate(stored):
        positions[key].append(position)
    return [positions[key].popleft() for key in wanted]


def _folders(name: str) -> list[str]:
    """What may be a layer's name in a weight's path, the innermost first. Such a name may itself hold slashes."""
    parts = name.split("/")[:-1]
    return ["/".join(parts[start:stop]) for stop in range(len(parts), 0, -1) for start in range(stop)]


def _former_name(name: str, folders: Collection[str]) -> str:
    """Layers are mostly renamed with a prefix or a suffix, to tell two copies of a model apart."""
    if name in folders:
        return name
    pieces = [piece for length in range(len(name) - 1, 0, -1) for piece in (name[:length], name[-length:])]
    return next((piece for piece in pieces if piece in folders), name)
