"""Restates the layers and weights of Keras 1 as Keras 2 takes them."""

from __future__ import annotations

import collections
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from irc.frontends.lowering import Unsupported
from irc.ir import Array

_TRAINING_ONLY = re.compile(r"(inner_|beta_|gamma_|forget_bias_)?init|dropout(_[WU])?|consume_less")
_GATE = re.compile(r"(.*)_([WUb])_([icfozrh])(?::0)?")
_RENAMED = {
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
_WINDOW = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
_MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum"}


def upgrade(kind: str, stored: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    config = {_RENAMED.get(key, key): value for key, value in stored.items() if not _TRAINING_ONLY.fullmatch(key)}
    if "dim_ordering" in config:
        config["data_format"] = "channels_first" if config.pop("dim_ordering") == "th" else "channels_last"
    if window := [config.pop(key) for key in _WINDOW if key in config]:
        config["kernel_size"] = window
    is_planar = config.get("data_format") == "channels_first"
    if kind.startswith("LocallyConnected") or (kind == "ConvLSTM2D" and is_planar):
        raise Unsupported("in the layout of Keras 1")
    if kind != "Embedding":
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
    if mode not in _MERGES:
        raise Unsupported(f"in mode {mode!r}")
    return _MERGES[mode], named


def join_gates(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Keras 1 gave each gate of an LSTM or GRU arrays of its own."""
    parts: dict[str, dict[str, Array]] = collections.defaultdict(dict)
    for name, array in arrays.items():
        match = _GATE.fullmatch(name)
        parts[f"{match[1]}_{match[2]}" if match else name][match[3] if match else "i"] = array
    return {
        name: np.concatenate([gates[gate] for gate in "ifcozrh" if gate in gates], -1) for name, gates in parts.items()
    }


def upgrade_kernel(layer: Any, array: Array) -> Array:
    """A convolution's kernel with its window first, then input and output channels."""
    if len(layer.kernel_size) == 1:
        is_current = array.shape[:2] == (layer.kernel_size[0], 1) and array.shape[3] == layer.filters
        return array[:, 0] if is_current else array[..., 0].T
    return array.transpose(*range(2, array.ndim), 1, 0) if layer.data_format == "channels_first" else array
