"""The emitters, by family. Importing the package registers them all."""

from irc.backends.mnn.ops import control, elementwise, integers, linear, quantized, reduction, shape, sorting, spatial

__all__ = ["control", "elementwise", "integers", "linear", "quantized", "reduction", "shape", "sorting", "spatial"]
