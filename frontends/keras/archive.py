"""Opens the two containers of a Keras model."""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import h5py

from irc.ir import ModelError

VOCABULARY = "vocabulary.txt"


@attrs.frozen
class Archive:
    description: Any
    """The model's class name and configuration, as plain data."""
    release: tuple[int, ...]
    """The version of the Keras that wrote it."""
    is_standalone: bool
    """Whether that was Keras before it became part of TensorFlow. The two shared version numbers up to 2.3."""
    file: Any
    weights: Any
    """An HDF5 group. For a `.keras` archive, nested dictionaries of its arrays and assets."""
    is_zip: bool
    is_theano: bool = False

    def count_parameters(self) -> int:
        sizes: list[int] = []

        def count(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and not name.startswith(("optimizer", "metrics", "_compile")):
                sizes.append(item.size or 0)

        self.file.visititems(count)
        return int(sum(sizes))


def open_archive(path: Path) -> Archive:
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    return _open_zip(path) if is_zip else _open_hdf5(path)


def _open_zip(path: Path) -> Archive:
    with zipfile.ZipFile(path) as members:
        config, metadata = (json.loads(members.read(name)) for name in ("config.json", "metadata.json"))
        store = _self_contained(io.BytesIO(members.read("model.weights.h5")), path)
        vocabularies = [name for name in members.namelist() if name.endswith(VOCABULARY)]
        items = {name.removeprefix("assets/"): members.read(name) for name in vocabularies}
    store.visititems(items.__setitem__)
    return Archive(config, *_release(metadata), store, _as_tree(items), is_zip=True)


def _open_hdf5(path: Path) -> Archive:
    store = _self_contained(path, path)
    if "model_config" not in store.attrs:
        raise ModelError(f"{path} holds no model, at most its weights; load them in Keras and call `model.save`")
    config, weights = json.loads(_text(store.attrs["model_config"])), store["model_weights"]
    return Archive(config, *_release(store.attrs), store, weights, is_zip=False, is_theano=_is_theano(weights))


def _as_tree(items: Mapping[str, Any]) -> dict[str, Any]:
    root: dict[str, Any] = {}
    for path, item in items.items():
        *folders, name = re.split(r"[/\\]", path)  # some versions write backslashes on Windows
        folder = root
        for part in folders:
            folder = folder.setdefault(part, {})
        folder.setdefault(name, {} if isinstance(item, h5py.Group) else item)
    return root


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


def _release(attributes: Any) -> tuple[tuple[int, ...], bool]:
    version = _text(attributes.get("keras_version", "1"))
    release = tuple(int(number) for number in re.findall(r"\d+", version)[:3])
    return release, release < (2, 4) and not version.endswith("-tf")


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
