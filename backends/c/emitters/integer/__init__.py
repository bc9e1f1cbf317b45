"""Runs quantised graphs on uint8 codes. `legality` brings int8 codes to those."""

from irc.backends.c.emitters.integer import conversions, dynamic, elementwise, layers, pooling, transposed  # noqa: F401
