"""Fills rebuilt layers with the weights that the file holds for them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from irc.frontends.keras import blaming
from irc.frontends.keras.filed_weights import FiledWeights
from irc.frontends.keras.graph import layer_name, members, walk
from irc.frontends.keras.listed_weights import load_listed_weights
from irc.frontends.keras.major_version import MajorVersion
from irc.ir import ModelError


def load_weights(version: MajorVersion, built: Mapping[int, Any]) -> None:
    """`built` has the layers that are needed, by the identity of their descriptions."""
    archive, layer_class = version.archive, version.keras.layers.Layer
    layers = {key: layer for key, layer in built.items() if isinstance(layer, layer_class)}
    described = [description for description in walk(archive.description) if id(description) in layers]
    # Freezing a layer freezes all within it, so the inner ones, which may have been thawed again, come later.
    for description in described:
        layer, config = layers[id(description)], description["config"]
        if "trainable" in config and layer.trainable != bool(config["trainable"]):
            layer.trainable = bool(config["trainable"])

    filed = FiledWeights(version, layers) if archive.is_zip else None
    for description in members(archive.description):
        if id(description) in layers:
            with blaming(f"the weights of layer {layer_name(description)!r} do not fit it"):
                if filed:
                    filed.load(description)
                else:
                    load_listed_weights(version, description, layers)

    for description in described:
        kind, layer = description["class_name"], layers[id(description)]
        if kind == "IntegerLookup" and not layer.lookup_table.size():
            raise ModelError(f"the file lacks the vocabulary of layer {layer_name(description)!r}")
        # These compute with values that they derive from their weights.
        if kind in ("Normalization", "Discretization") and layer.weights:
            layer.finalize_state()
