"""What the frontend needs from Keras 2 and from Keras 3, which are different frameworks with the same layer names."""

from __future__ import annotations

import abc
import pkgutil
from collections.abc import Sequence
from typing import Any, ClassVar

from irc.frontends.keras.archive import Archive
from irc.frontends.lowering import Unsupported
from irc.ir import Array

Config = dict[str, Any]


class MajorVersion(abc.ABC):
    keras: ClassVar[Any]
    """The framework's package."""
    numbers_shared_layers: ClassVar[bool]
    """Whether a `.keras` archive spends a number on a layer that it has already saved elsewhere."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive

    @abc.abstractmethod
    def resolve(self, kind: str, module: str | None, config: Config) -> tuple[Any, Config]:
        """The framework's class for a described layer, and the settings as its constructor takes them."""

    @abc.abstractmethod
    def finish(self, layer: Any) -> None:
        """Adjust a layer that has just been constructed."""

    @abc.abstractmethod
    def keywords(self, layer: Any, kwargs: Config) -> Config:
        """The keyword arguments of a stored call that apply at inference."""

    @abc.abstractmethod
    def own_weights(self, layer: Any) -> list[Any]:
        """Those that belong to no inner layer."""

    @abc.abstractmethod
    def tracked_layers(self, model: Any) -> list[Any]:
        """The very list whose order decides that of the model's weights."""

    @abc.abstractmethod
    def archive_key(self, class_name: str) -> str:
        """What a `.keras` archive calls the first layer of a class."""

    @abc.abstractmethod
    def tf_variable(self, weight: Any) -> Any: ...

    def convert_weights(self, layer: Any, weights: Sequence[Any], arrays: list[Array]) -> list[Array]:
        """The arrays that an HDF5 file holds for the `weights` of `layer`, as today's classes lay them out."""
        return arrays

    def activation(self, name: str, module: str | None = None) -> Any:
        """One of the framework's own activations. Only a plain name is ever looked up."""
        package = (module or "keras").partition(".")[0]
        if package not in ("builtins", "keras", "tf_keras", "tensorflow"):
            raise Unsupported("it stores or names Python code, which irc never runs")
        try:
            # Those of TensorFlow's functions that share a name with an activation also share its meaning.
            if name.isidentifier():
                return self.keras.activations.get(name.removesuffix("_v2"))
        except (TypeError, ValueError):
            pass
        raise Unsupported(f"its activation {name!r} is not one of Keras's own")


def major_version_of(archive: Archive) -> MajorVersion:
    """Imports that major version alone, so a Keras 3 file needs no tf-keras."""
    name = "keras2:Keras2" if archive.release < (3,) else "keras3:Keras3"
    version: MajorVersion = pkgutil.resolve_name(f"irc.frontends.keras.{name}")(archive)
    return version
