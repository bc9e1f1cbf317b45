"""Where an old release computed something else than today's classes of its major version do."""

from __future__ import annotations

from typing import Any

from irc.frontends.keras.archive import Archive
from irc.frontends.keras.graph import walk


def upsamples_from_corner(archive: Archive) -> bool | None:
    """Whether bilinear UpSampling2D lacks half-pixel centres, which came with TensorFlow 1.15. None if unknown."""
    if archive.is_standalone or archive.release > (2, 2, 4):
        return archive.is_standalone
    # TensorFlow 1.13 to 2.1 all write version 2.2.4-tf. Ragged inputs and initializers without a dtype came after 1.14.
    for layer in walk(archive.description):
        config = _settings(layer)
        initializer = config.get("bias_initializer")
        if "ragged" in config or initializer == {"class_name": "Zeros", "config": {}}:
            return False
    return None


def repeats_masked_outputs(archive: Archive) -> bool:
    """Whether Bidirectional repeats its last output at a masked step, where later releases give zeros."""
    return archive.is_standalone


def overrides_training(archive: Archive) -> bool:
    """Whether `predict` overrides a `training=True` that the model stores for a call."""
    return (3,) <= archive.release < (3, 16)


def departure(archive: Archive) -> str | None:
    """Why today's Keras, if it loads the file, is no witness of what the model computed."""
    if archive.release < (2,) or archive.is_theano:
        return "it comes from Keras 1 or Theano"
    layers = list(walk(archive.description))
    has_masks = any(layer["class_name"] == "Masking" or _settings(layer).get("mask_zero") for layer in layers)
    for layer in layers:
        kind, config = layer["class_name"], _settings(layer)
        if kind == "UpSampling2D" and config.get("interpolation") == "bilinear" and upsamples_from_corner(archive):
            return "bilinear UpSampling2D has changed since"
        masks_steps = kind == "Bidirectional" and has_masks and config["layer"]["config"].get("return_sequences")
        if masks_steps and repeats_masked_outputs(archive):
            return "the output of Bidirectional at masked steps has changed since"
        calls = layer.get("inbound_nodes", ())
        if overrides_training(archive) and any(call["kwargs"].get("training") for call in calls):
            return "the meaning of a stored `training=True` has changed since"
    return None


def _settings(layer: Any) -> Any:
    return layer["config"] if isinstance(layer["config"], dict) else {}
