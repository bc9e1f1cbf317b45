"""Keras 2, as the package tf-keras keeps it. Files of Keras 1 are restated in its terms."""

from __future__ import annotations

import functools
import inspect
import operator
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras
from tf_keras.src.applications import convnext, inception_resnet_v2
from tf_keras.src.engine.base_layer import TensorFlowOpLayer
from tf_keras.src.layers.core.tf_op_layer import SlicingOpLambda, TFOpLambda
from tf_keras.src.saving.legacy.hdf5_format import preprocess_weights_for_loading
from tf_keras.src.utils.generic_utils import to_snake_case

from irc.frontends.keras import keras1, releases, theano
from irc.frontends.keras.major_version import Config, MajorVersion
from irc.frontends.lowering import Unsupported
from irc.ir import Array, ModelError

# Only these can be named by a TFOpLambda. None reads a file or calls back into Python.
_FUNCTIONS = re.compile(
    r"(compat\.v1\.)?((math|nn|linalg|signal|image|bitwise)\.[a-z]\w*|__operators__\.(add|eq|ne|getitem)|argsort"
    r"|batch_to_space|boolean_mask|broadcast_to|cast|clip_by_(norm|value)|concat|convert_to_tensor|einsum|expand_dims"
    r"|eye|fill|gather|gather_nd|identity|linspace|meshgrid|norm|one_hot|ones|ones_like|pad|range|rank|realdiv|repeat"
    r"|reshape|reverse|reverse_sequence|roll|scatter_nd|searchsorted|sequence_mask|shape|size|slice|sort"
    r"|space_to_batch(_nd)?|split|squeeze|stack|stop_gradient|strided_slice|tensor_scatter_nd_\w+|tensordot|tile"
    r"|transpose|unstack|where|zeros|zeros_like)"
)
# What cuDNN computes, in the settings of the ordinary layers.
_CUDNN_SETTINGS: dict[str, Config] = {
    "CuDNNLSTM": {"recurrent_activation": "sigmoid"},
    "CuDNNGRU": {"recurrent_activation": "sigmoid", "reset_after": True},
}
# MultiHeadAttention records these in order to be built before its first call.
_SHAPE_HINTS = ("query_shape", "key_shape", "value_shape")


class CornerUpSampling2D(tf_keras.layers.UpSampling2D):  # type: ignore[misc]
    """Bilinear upsampling by the op that Keras called before it had half-pixel centres."""

    def call(self, inputs: Any) -> Any:
        is_planar = self.data_format == "channels_first"
        image = tf.transpose(inputs, [0, 2, 3, 1]) if is_planar else inputs
        resized = tf.compat.v1.image.resize_bilinear(image, tf.shape(image)[1:3] * self.size)
        result = tf.transpose(resized, [0, 3, 1, 2]) if is_planar else resized
        return tf.ensure_shape(result, self.compute_output_shape(inputs.shape))


class SpectralNormalization(tf_keras.layers.SpectralNormalization):  # type: ignore[misc]
    """Its `build` takes an `InputSpec` from `tf.keras`, which is Keras 3, and then rejects that."""

    input_spec = None


class Keras2(MajorVersion):
    keras = tf_keras
    numbers_shared_layers = False

    def resolve(self, kind: str, module: str | None, config: Config) -> tuple[Any, Config]:
        if self.archive.release < (2,):
            kind, config = keras1.upgrade(kind, config)
        if kind in _CUDNN_SETTINGS:
            kind, config = kind.removeprefix("CuDNN"), config | _CUDNN_SETTINGS[kind]
        config = {key: value for key, value in config.items() if key not in _SHAPE_HINTS}
        match kind:
            case "TFOpLambda" | "SlicingOpLambda":
                config["function"] = _function(config["function"])
            case "GRU" | "GRUCell":
                config.setdefault("reset_after", False)
            case "Embedding" if config.get("dtype") == "int32":  # once that of the indices
                del config["dtype"]
            case "UpSampling2D" if config.get("interpolation") == "bilinear":
                return self._bilinear_upsampling(), config
        if config.get("implementation") == 0:
            config["implementation"] = 1
        if kind not in _classes():
            raise Unsupported("Keras 2 has no such layer, and irc runs no custom code")
        return _classes()[kind], config

    def _bilinear_upsampling(self) -> Any:
        from_corner = releases.upsamples_from_corner(self.archive)
        if self.archive.is_theano:
            raise Unsupported("Theano interpolates otherwise than TensorFlow")
        if from_corner is None:
            raise Unsupported("TensorFlow 1.15 moved its sample points, and the file does not tell if it is older")
        return CornerUpSampling2D if from_corner else tf_keras.layers.UpSampling2D

    def finish(self, layer: Any) -> None:
        is_bidirectional = isinstance(layer, tf_keras.layers.Bidirectional)
        for inner in [layer.forward_layer, layer.backward_layer] if is_bidirectional else [layer]:
            if isinstance(inner, tf_keras.layers.LSTM | tf_keras.layers.GRU):
                inner._could_use_gpu_kernel = False  # else each is traced twice, once for cuDNN
            if is_bidirectional and releases.repeats_masked_outputs(self.archive):
                inner.zero_output_for_mask = False

    def keywords(self, layer: Any, kwargs: Config) -> Config:
        if getattr(layer, "symbol", None) in ("__operators__.eq", "__operators__.ne") and "other" not in kwargs:
            raise ModelError(f"Keras 2 did not save what layer {layer.name!r} compares with; use tf.equal, not ==")
        return kwargs

    def own_weights(self, layer: Any) -> list[Any]:
        return [*layer._trainable_weights, *layer._non_trainable_weights]

    def tracked_layers(self, model: Any) -> list[Any]:
        tracked: list[Any] = model._self_tracked_trackables
        return tracked

    def archive_key(self, class_name: str) -> str:
        return str(to_snake_case(class_name))

    def tf_variable(self, weight: Any) -> Any:
        return weight

    def convert_weights(self, layer: Any, weights: Sequence[Any], arrays: list[Array]) -> list[Array]:
        positions = {id(weight): position for position, weight in enumerate(weights)}
        converted = list(arrays)
        for inner in layer._flatten_layers():
            if isinstance(inner, tf_keras.layers.LSTM | tf_keras.layers.GRU) and inner.built:
                # Weights of cuDNN's layers are told by their shapes, and any others come back as they are.
                own = [positions[id(weight)] for weight in inner.weights]
                stored = [converted[position] for position in own]
                for position, array in zip(own, preprocess_weights_for_loading(inner, stored), strict=True):
                    converted[position] = array
            if self.archive.is_theano:
                theano.check_window(inner)
            for kernel in _convolution_kernels(inner):
                array = converted[positions[id(kernel)]]
                if self.archive.release < (2,):
                    array = keras1.upgrade_kernel(inner, array)
                converted[positions[id(kernel)]] = theano.flip(array) if self.archive.is_theano else array
        return converted

    def activation(self, name: str, module: str | None = None) -> Any:
        if name == "gelu" and self.archive.release < (2, 4):
            raise Unsupported("its Keras had no gelu, so that is custom code, which may be exact or approximate")
        return super().activation(name, module)


def _convolution_kernels(layer: Any) -> list[Any]:
    if not hasattr(layer, "dilation_rate"):  # a locally connected layer has windows too, but does not convolve
        return []
    kernels = (getattr(layer, name, None) for name in ("kernel", "recurrent_kernel"))
    return [kernel for kernel in kernels if kernel is not None]


def _function(name: str) -> Any:
    function = operator.attrgetter(name)(tf) if _FUNCTIONS.fullmatch(name) else None
    if not inspect.isfunction(function):
        raise Unsupported(f"it calls tf.{name}")
    return function


@functools.cache
def _classes() -> dict[str, type]:
    modules = (tf_keras.layers, tf_keras.layers.experimental, convnext, inception_resnet_v2)
    items = [item for module in modules for item in vars(module).values()]
    layers = [item for item in items if isinstance(item, type) and issubclass(item, tf_keras.layers.Layer)]
    others = (TFOpLambda, SlicingOpLambda, TensorFlowOpLayer, SpectralNormalization)
    return {cls.__name__: cls for cls in (*layers, *others)}
