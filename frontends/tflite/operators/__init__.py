"""The lowerings, by family. Importing this package registers them."""

from irc.frontends.tflite.operators import (
    detection,
    elementwise,
    indexing,
    layers,
    recurrent,
    reduction,
    shape,
    signal,
)

__all__ = ["detection", "elementwise", "indexing", "layers", "recurrent", "reduction", "shape", "signal"]
