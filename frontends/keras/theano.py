"""What differs in a model that Keras trained on Theano."""

from __future__ import annotations

from typing import Any

import numpy as np

from irc.ir import Array, Gap, UnsupportedError


def flip(kernel: Array) -> Array:
    """Theano convolves where TensorFlow correlates. The last two axes are channels."""
    return np.flip(kernel, tuple(range(kernel.ndim - 2)))


def check_window(layer: Any) -> None:
    kind, window = type(layer).__name__, getattr(layer, "kernel_size", None)
    is_odd = window is not None and all(size % 2 for size in window)
    pads_otherwise = getattr(layer, "padding", None) == "same" and not (is_odd and max(layer.strides) == 1)
    # The recurrent convolution always has `same` padding and no stride.
    recurs_otherwise = kind.startswith("ConvLSTM") and not is_odd
    if pads_otherwise or recurs_otherwise or kind.startswith(("Separable", "Depthwise")):
        reason = "the model comes from Theano, which places this window otherwise than TensorFlow"
        raise UnsupportedError("the Keras frontend", [Gap(kind, layer.name, reason)])
