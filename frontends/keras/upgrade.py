"""Restates the settings of older layers as Keras 3 takes them."""

from __future__ import annotations

import re
from typing import Any

from irc.frontends.lowering import Unsupported

_TRAINING_ONLY = re.compile(
    r".*(initializer|regularizer|constraint)|(inner_|beta_|gamma_|forget_bias_)?init|dropout_[WU]|seed|rng_type"
    r"|renorm.*|fused|virtual_batch_size|synchronized|implementation|consume_less|unroll|use_cudnn"
)
_INPUT_HINTS = (
    "batch_input_shape",
    "input_dtype",
    "input_length",
    "input_shape",
    "query_shape",
    "key_shape",
    "value_shape",
)
# Settings that Keras 3 dropped from some layers, with the value at which they do nothing. So does None.
NEUTRAL = {"groups": 1} | dict.fromkeys(["time_major", "sparse", "ragged", "causal", "softmax_robust_masking"], False)

_KERAS_1_SETTINGS = {
    "bias": "use_bias",
    "nb_filter": "filters",
    "border_mode": "padding",
    "subsample": "strides",
    "subsample_length": "strides",
    "stride": "strides",
    "filter_length": "kernel_size",
    "pool_length": "pool_size",
    "length": "size",
    "atrous_rate": "dilation_rate",
    "inner_activation": "recurrent_activation",
    "p": "rate",
    "sigma": "stddev",
}
_KERAS_1_WINDOW = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
_KERAS_1_MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum"}


def upgrade(kind: str, stored: dict[str, Any], version: int) -> tuple[str, dict[str, Any]]:
    """The class name and settings, without those that only steer training."""
    config = {key: value for key, value in stored.items() if not _TRAINING_ONLY.fullmatch(key)}
    for key in _INPUT_HINTS:
        config.pop(key, None)
    if version < 2:
        kind, config = _from_keras_1(kind, config)
    return _from_keras_2(kind, config) if version < 3 else (kind, config)


def _from_keras_2(kind: str, config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    match kind:
        case "LeakyReLU" if "alpha" in config:
            config["negative_slope"] = config.pop("alpha")
        case "ThresholdedReLU":
            kind, config["threshold"] = "ReLU", config.pop("theta")
        case "GRU" | "GRUCell":
            config.setdefault("reset_after", False)
        case "BatchNormalization" | "SyncBatchNormalization":
            kind = "BatchNormalization"
            if isinstance(config["axis"], list):
                if len(config["axis"]) != 1:
                    raise Unsupported("over several axes")
                (config["axis"],) = config["axis"]
        case "TimeDistributed":
            inner = config["layer"]
            if inner["class_name"] == "Masking" or (
                inner["class_name"] == "Embedding" and inner["config"]["mask_zero"]
            ):
                raise Unsupported("Keras 3 would drop the mask that its layer makes")
        case "Embedding":
            config.pop("dtype", None)  # once that of the indices
    if kind.startswith("SpatialDropout"):
        config.pop("noise_shape", None)
    return kind, config


def _from_keras_1(kind: str, stored: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    config = {_KERAS_1_SETTINGS.get(key, key): value for key, value in stored.items()}
    if "dim_ordering" in config:
        config["data_format"] = "channels_first" if config.pop("dim_ordering") == "th" else "channels_last"
    if window := [config.pop(key) for key in _KERAS_1_WINDOW if key in config]:
        config["kernel_size"] = window
    if kind == "Embedding":
        config.pop("dropout", None)
    else:
        config.pop("input_dim", None)
        if "output_dim" in config:
            config["units"] = config.pop("output_dim")
    if kind == "BatchNormalization" and config.pop("mode", 0) != 0:
        raise Unsupported("in modes 1 and 2, which use no stored statistics")
    if kind == "ZeroPadding2D" and len(padding := config["padding"]) == 4:
        config["padding"] = [padding[:2], padding[2:]]
    if kind == "Merge":
        return _merge(config)
    if kind == "TimeDistributedDense":
        return "Dense", config
    return re.sub(r"^(?:Atrous)?(Separable)?Convolution", r"\1Conv", kind), config


def _merge(config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    mode, named = config["mode"], {"name": config["name"]}
    if config.get("mode_type", "raw") != "raw":
        raise Unsupported("it stores Python code, which irc never runs")
    if "layers" in config:
        raise Unsupported("of the branches of a Sequential")
    if mode == "concat":
        return "Concatenate", named | {"axis": config["concat_axis"]}
    if mode == "dot":
        return "Dot", named | {"axes": config["dot_axes"]}
    if mode not in _KERAS_1_MERGES:
        raise Unsupported(f"in mode {mode!r}")
    return _KERAS_1_MERGES[mode], named
