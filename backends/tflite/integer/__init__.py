"""TFLite's 8-bit kernels, for the groups of `dequantize`, float op and `quantize` that meet their constraints."""

from irc.backends.tflite.integer import elementwise, layers, reductions
from irc.backends.tflite.integer.selection import float_nodes, has_integer_form, is_covered, model_for

__all__ = ["elementwise", "float_nodes", "has_integer_form", "is_covered", "layers", "model_for", "reductions"]
