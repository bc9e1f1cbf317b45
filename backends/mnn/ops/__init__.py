"""The emitters, by family. Importing the package registers them all."""

from irc.backends.mnn.ops import control, elementwise, linear, shape, spatial

__all__ = ["control", "elementwise", "linear", "shape", "spatial"]
