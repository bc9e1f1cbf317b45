"""Imports ONNX models."""

from irc.frontends.onnx import frontend  # noqa: F401  (it registers itself)
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.model import load

__all__ = ["LOWERINGS", "SourceNode", "load"]
