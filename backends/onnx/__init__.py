"""The `onnx` target."""

from irc.backends.onnx.backend import Onnx

__all__ = ["Onnx"]
