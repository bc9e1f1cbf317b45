"""Reads the weights of a `.keras` archive, which files each layer under its place in the model."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from irc.frontends.keras.archive import VOCABULARY
from irc.frontends.keras.graph import MODELS, inner_layers, layer_name, walk
from irc.frontends.keras.major_version import MajorVersion
from irc.ir import ModelError

Group = Mapping[str, Any]


class FiledWeights:
    """A layer that is used in several places is described in each, but filed only under the first."""

    def __init__(self, version: MajorVersion, layers: Mapping[int, Any]) -> None:
        self._version, self._layers = version, layers
        self._groups: dict[int, Group] = {}
        """By the identity of a description."""
        self._filled: set[int] = set()
        self._earlier_namesakes: dict[int, list[Any]] = {}
        seen: dict[tuple[str, str], list[Any]] = collections.defaultdict(list)
        for description in walk(version.archive.description):
            namesakes = seen[description["class_name"], layer_name(description)]
            self._earlier_namesakes[id(description)] = list(namesakes)
            namesakes.append(description)
        self._locate(version.archive.description, version.archive.weights)

    def load(self, outermost: Any) -> None:
        for description in walk(outermost):
            if id(description) in self._layers and id(description) in self._groups:
                self._load_attributes(self._layers[id(description)], self._groups[id(description)])
        # Keras 2 counts the table of a lookup layer among the weights.
        variables = [weight for weight in self._layers[id(outermost)].weights if hasattr(weight, "assign")]
        if not self._filled.issuperset(map(id, variables)):
            raise ModelError(f"the file lacks weights of layer {layer_name(outermost)!r}")

    def _locate(self, description: Any, group: Group) -> None:
        self._groups[id(description)] = group
        kind, config = description["class_name"], description["config"]
        if kind in (*MODELS, "Pipeline"):
            container = group.get("layers") or group.get("_layer_checkpoint_dependencies") or {}
            places = self._numbered([layer for layer in inner_layers(description) if not _is_op(layer)], container)
        elif kind != "Bidirectional":  # which holds copies of its layer
            places = [(config[key], group.get(key)) for key in ("layer", "cell") if isinstance(config.get(key), dict)]
        else:
            places = []
        for inner, own_group in places:
            if (found := own_group if own_group is not None else self._group_of_first_use(inner)) is not None:
                self._locate(inner, found)

    def _numbered(self, descriptions: Sequence[Any], container: Group) -> list[tuple[Any, Group | None]]:
        """The layers of a model are filed under their class names, numbered in the model's order."""
        by_class = collections.defaultdict(list)
        for description in descriptions:
            by_class[self._version.archive_key(description["class_name"])].append(description)
        groups: dict[int, Group | None] = {}
        for key, alike in by_class.items():
            names = [_numbered_key(key, number) for number in range(len(alike))]
            absent = sum(name not in container for name in names)
            if absent and not self._version.numbers_shared_layers:
                alike = self._without_repeats(alike, absent)
            groups |= {id(description): container.get(name) for description, name in zip(alike, names, strict=False)}
        return [(description, groups.get(id(description))) for description in descriptions]

    def _without_repeats(self, alike: Sequence[Any], count: int) -> list[Any]:
        """All but the `count` layers that were filed elsewhere, or none if those cannot be told."""
        repeats = [description for description in alike if self._earlier_namesakes[id(description)]]
        if len(repeats) != count:
            repeats = [description for description in repeats if "shared_object_id" in description]
        skipped = set(map(id, repeats))
        return [description for description in alike if id(description) not in skipped] if len(repeats) == count else []

    def _group_of_first_use(self, description: Any) -> Group | None:
        # Keras marks shared layers with an identity, but leaves it off the first use if that is in a nested model.
        identity = description.get("shared_object_id")
        namesakes = [other for other in self._earlier_namesakes[id(description)] if id(other) in self._groups]
        marked = [other for other in namesakes if identity is not None and other.get("shared_object_id") == identity]
        groups = {id(self._groups[id(other)]): self._groups[id(other)] for other in marked or namesakes}
        return next(iter(groups.values())) if len(groups) == 1 else None

    def _load_attributes(self, owner: Any, group: Group) -> None:
        """Within a layer, each inner layer is filed under the attribute that holds it."""
        keras = self._version.keras
        if isinstance(owner, list | tuple):
            seen: collections.Counter[str] = collections.Counter()
            for inner in owner:
                key = self._version.archive_key(type(inner).__name__)
                self._load_attributes(inner, group.get(_numbered_key(key, seen[key]), {}))
                seen[key] += 1
        elif isinstance(owner, keras.layers.Layer) and not isinstance(owner, keras.Model):
            self._load_own(owner, group)
            for key in group.keys() - {"vars", VOCABULARY}:
                self._load_attributes(getattr(owner, key, None) or getattr(owner, f"_{key}", None), group[key])

    def _load_own(self, layer: Any, group: Group) -> None:
        own = set(map(id, self._version.own_weights(layer)))
        arrays = {key: dataset[()] for key, dataset in group.get("vars", {}).items()} if own - self._filled else {}
        if arrays:
            layer.load_own_variables(arrays)
            self._filled |= own
        if VOCABULARY in group:
            idf_weights = group.get("vars", {}).get("idf_weights")
            tokens = [int(line) for line in group[VOCABULARY].split()]
            layer.set_vocabulary(tokens, idf_weights=None if idf_weights is None else idf_weights[()])


def _numbered_key(key: str, number: int) -> str:
    return f"{key}_{number}" if number else key


def _is_op(description: Any) -> bool:
    return str(description.get("module")).startswith(("keras.ops", "keras.src.ops"))
