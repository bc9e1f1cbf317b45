"""The emitters, by family. Importing the package registers them all."""

from irc.backends.onnx.ops import (
    control,
    elementwise,
    indexing,
    linear,
    recurrent,
    reduction,
    resize,
    shape,
    signal,
    spatial,
)

__all__ = [
    "control",
    "elementwise",
    "indexing",
    "linear",
    "recurrent",
    "reduction",
    "resize",
    "shape",
    "signal",
    "spatial",
]
