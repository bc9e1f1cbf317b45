"""The emitters, by family. Importing the package registers them all."""

from irc.backends.graphdef.ops import control, elementwise, indexing, reduction, shape, spatial

__all__ = ["control", "elementwise", "indexing", "reduction", "shape", "spatial"]
