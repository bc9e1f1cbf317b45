"""Pairs a prototxt with its caffemodel, and layers with their weights."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from irc.formats.caffe import decode_blob, read_caffemodel
from irc.ir import Array, ModelError, OptionError
from irc.ir.errors import suggest


def locate(path: Path, weights: Path | None) -> tuple[Path, Path | None]:
    """The prototxt and the chosen caffemodel, where `path` may be either."""
    with path.open("rb") as file:
        head = file.read(4096)
    # Lengths and field tags put control characters into every binary net.
    if not any(byte < ord("\t") for byte in head) or head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return path, weights
    if weights is not None and weights.suffix.lower() == ".prototxt":
        return weights, path
    found = [file for file in _siblings(path, ".prototxt") if "solver" not in file.name.lower()]
    found = [file for file in found if "deploy" in file.name.lower()] or found
    if len(found) != 1:
        raise OptionError(
            f"{path} holds a Caffe net's weights; name the prototxt that describes the net, and add "
            f"--weights {path}" + (f". Beside it: {_listed(found)}" if found else "")
        )
    return found[0], weights or path


def _siblings(path: Path, suffix: str) -> list[Path]:
    """The files beside `path` with this suffix: the one of the same stem if there is one, else all."""
    found = sorted(
        file for file in path.parent.iterdir() if file.suffix.lower() == suffix and not file.name.startswith("._")
    )
    return [file for file in found if file.stem == path.stem] or found


def _listed(files: list[Path]) -> str:
    return ", ".join(file.name for file in files)


class Weights:
    """The blobs of a net's layers. No caffemodel is looked for until a layer needs one."""

    def __init__(self, prototxt: Path, caffemodel: Path | None, layers: list[Any]) -> None:
        self._prototxt, self._chosen, self._layers = prototxt, caffemodel, layers
        self._owners: dict[str, Any] = {}
        if caffemodel is not None:
            caffemodel.stat()

    @functools.cached_property
    def path(self) -> Path:
        found = [self._chosen] if self._chosen else _siblings(self._prototxt, ".caffemodel")
        if len(found) != 1:
            beside = f"there are several caffemodels ({_listed(found)})" if found else "there is no caffemodel"
            raise OptionError(f"{beside} beside {self._prototxt}; name the net's weights with --weights")
        return found[0]

    @functools.cached_property
    def _stored(self) -> dict[str, list[memoryview]]:
        return read_caffemodel(self.path)

    @functools.cached_property
    def _shared(self) -> dict[str, memoryview]:
        """The blobs that `param` names. Caffe loads them into one buffer, so the last in the file wins."""
        names = {layer.name: [param.name for param in layer.param] for layer in self._layers}
        return {
            name: blob
            for layer, blobs in self._stored.items()
            for name, blob in zip(names.get(layer, ()), blobs, strict=False)
            if name
        }

    def of(self, layer: Any) -> list[Array]:
        if self._owners.setdefault(layer.name, layer) is not layer:
            raise ModelError(f"two layers with weights are called {layer.name!r}; a caffemodel cannot tell them apart")
        blobs = [memoryview(blob.SerializeToString()) for blob in layer.blobs] or self._encoded(layer)
        try:
            return [decode_blob(blob) for blob in blobs]
        except ValueError as error:
            raise ModelError(f"a blob of weights of layer {layer.name!r} is damaged: {error}") from None

    def _encoded(self, layer: Any) -> list[memoryview]:
        blobs = dict(enumerate(self._stored.get(layer.name, ())))
        blobs |= {i: self._shared[param.name] for i, param in enumerate(layer.param) if param.name in self._shared}
        if not blobs:
            raise ModelError(
                f"{self.path} has no weights for layer {layer.name!r}{suggest(layer.name, self._stored)}"
                if self._stored
                else f"{self.path} holds no weights; fetch or save it again"
            )
        return [blobs[index] for index in sorted(blobs)]
