"""The emitters, by family. Importing the package registers them all."""

from irc.backends.tflite.ops import control, elementwise, indexing, linear, quantization, shape, spatial, suppression

__all__ = ["control", "elementwise", "indexing", "linear", "quantization", "shape", "spatial", "suppression"]
