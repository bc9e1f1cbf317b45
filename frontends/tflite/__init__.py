"""Imports a TFLite file, with no LiteRT installed."""

from irc.frontends.tflite import frontend  # noqa: F401  (it registers itself)
from irc.frontends.tflite.importer import load, supported_ops
from irc.frontends.tflite.lowering import LOWERINGS, SourceNode

__all__ = ["LOWERINGS", "SourceNode", "load", "supported_ops"]
