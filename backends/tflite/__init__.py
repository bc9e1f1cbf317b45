"""The `tflite` target: a FlatBuffer of builtin operators that LiteRT runs."""

from irc.backends.tflite.backend import TfLite

__all__ = ["TfLite"]
