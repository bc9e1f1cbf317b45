"""Keras 3, on its TensorFlow backend."""

from __future__ import annotations

import collections
import functools
import inspect
from typing import Any

import keras
import tensorflow as tf
from keras.src.utils.naming import to_snake_case

from irc.frontends.keras import releases
from irc.frontends.keras.archive import Archive
from irc.frontends.keras.major_version import Config, MajorVersion
from irc.frontends.lowering import Unsupported
from irc.ir import OptionError


class TimeDistributed(keras.layers.TimeDistributed):  # type: ignore[misc]
    """The same values with time folded into the batch, where Keras copies the inner layer for each step."""

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if training or any(getattr(inner, "stateful", False) for inner in self.layer._flatten_layers()):
            return super().call(inputs, training=training, mask=mask)  # the rows of a batch are not independent

        def folded(x: Any) -> Any:
            batch, steps, *rest = keras.ops.shape(x)
            return tf.reshape(x, [batch * steps, *rest])

        given = {"training": training, "mask": None if mask is None else folded(mask)}
        accepted = inspect.signature(self.layer.call).parameters
        y = self.layer.call(folded(inputs), **{key: value for key, value in given.items() if key in accepted})
        return tf.reshape(y, [*keras.ops.shape(inputs)[:2], *keras.ops.shape(y)[1:]])


class Keras3(MajorVersion):
    keras = keras
    numbers_shared_layers = True

    def __init__(self, archive: Archive) -> None:
        if keras.backend.backend() != "tensorflow":
            raise OptionError(f"Keras is set to run on {keras.backend.backend()}; set KERAS_BACKEND=tensorflow")
        super().__init__(archive)

    def resolve(self, kind: str, module: str | None, config: Config) -> tuple[Any, Config]:
        if kind == "TimeDistributed":
            return TimeDistributed, config
        if kind == "Discretization" and config.get("bin_boundaries") is not None:
            config = config | {"num_bins": None}  # an adapted layer stores both, but the constructor takes one
        if kind == "RandomRotation":
            config = config | {"value_range": None}  # early releases store it, and inference never read it
        found = _classes().get(kind, [])
        if len(found) > 1:
            # An op, which `keras.ops` leaves between layers, may have the name of a layer or of another op.
            is_layer = "trainable" in config or module == "keras.layers"
            found = [cls for cls in found if issubclass(cls, keras.Layer) == is_layer]
            found = [cls for cls in found if cls.__module__ == module] or found
        if len(found) != 1:
            raise Unsupported("Keras 3 has no such layer, and irc runs no custom code")
        return found[0], config

    def finish(self, layer: Any) -> None:
        for inner in layer._flatten_layers() if isinstance(layer, keras.Layer) else ():
            if hasattr(inner, "use_cudnn"):
                inner.use_cudnn = False  # else the trace would depend on whether this machine has a GPU

    def keywords(self, layer: Any, kwargs: Config) -> Config:
        if "training" in kwargs and releases.overrides_training(self.archive):
            return kwargs | {"training": False}
        return kwargs

    def own_weights(self, layer: Any) -> list[Any]:
        return [*layer._trainable_variables, *layer._non_trainable_variables]

    def tracked_layers(self, model: Any) -> list[Any]:
        tracked: list[Any] = model._layers
        return tracked

    def archive_key(self, class_name: str) -> str:
        return str(to_snake_case(class_name))

    def tf_variable(self, weight: Any) -> Any:
        return weight.value

    def activation(self, name: str, module: str | None = None) -> Any:
        # `keras.ops.gelu`, for one, has another default than the activation of its name.
        if (module or "").startswith(("keras.ops", "keras.src.ops")) and inspect.isfunction(vars(keras.ops).get(name)):
            return vars(keras.ops)[name]
        return super().activation(name, module)


@functools.cache
def _classes() -> dict[str, list[type]]:
    """By name, the public layers, those of `keras.applications`, and the ops."""
    by_name: dict[str, set[type]] = collections.defaultdict(set)
    for name, item in vars(keras.layers).items():
        if inspect.isclass(item) and issubclass(item, keras.Layer):
            by_name[name].add(item)  # some releases store the exported name
            by_name[item.__name__].add(item)
    pending = [keras.Operation]
    while pending:
        cls = pending.pop()
        pending += cls.__subclasses__()
        if cls.__module__.startswith(("keras.src.applications.", "keras.src.ops.")):
            by_name[cls.__name__].add(cls)
    return {name: list(classes) for name, classes in by_name.items()}
