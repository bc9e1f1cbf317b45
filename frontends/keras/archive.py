"""Opens the two containers of a Keras model."""

from __future__ import annotations

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import attrs
import h5py

from irc.ir import ModelError


@attrs.frozen
class Archive:
    description: Any
    """The model's class name and configuration, as plain data."""
    version: int
    """The major version of the Keras that wrote it."""
    weights: Any
    """An HDF5 group."""
    is_zip: bool
    is_theano: bool = False


def open_archive(path: Path) -> Archive:
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if is_zip:
        with zipfile.ZipFile(path) as members:
            config, metadata = (json.loads(members.read(name)) for name in ("config.json", "metadata.json"))
            store = _self_contained(io.BytesIO(members.read("model.weights.h5")), path)
        return Archive(config, _major(metadata), store, is_zip)
    store = _self_contained(path, path)
    if "model_config" not in store.attrs:
        raise ModelError(f"{path} holds no model, at most its weights; load them in Keras and call `model.save`")
    config, weights = json.loads(_text(store.attrs["model_config"])), store["model_weights"]
    return Archive(config, _major(store.attrs), weights, is_zip, _is_theano(weights))


def weight_names(group: Any) -> list[str]:
    """A list too long for one attribute is spread over numbered ones."""
    keys = sorted((key for key in group.attrs if key.startswith("weight_names")), key=lambda key: (len(key), key))
    return [_text(name) for key in keys for name in group.attrs[key]]


def _is_theano(weights: Any) -> bool:
    if "backend" in weights.attrs:
        return _text(weights.attrs["backend"]) == "theano"
    # Keras 1 does not record its backend, but only TensorFlow ends a name with a port.
    return any(not name.endswith(":0") for group in weights.values() for name in weight_names(group))


def _text(attribute: str | bytes) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else attribute


def _major(attributes: Any) -> int:
    return int(_text(attributes.get("keras_version", "1")).partition(".")[0])


def _self_contained(source: Path | io.BytesIO, path: Path) -> Any:
    """An HDF5 file can pull data out of any other file, which would then end up in the compiled model."""
    store = h5py.File(source, "r")

    def leads_outside(name: str, link: Any) -> str | None:
        if isinstance(link, h5py.HardLink):
            item = store[name]
            return name if isinstance(item, h5py.Dataset) and (item.external or item.is_virtual) else None
        return name

    if name := store.visititems_links(leads_outside):
        raise ModelError(f"{path}: {name!r} links to data elsewhere, which Keras never writes")
    return store
