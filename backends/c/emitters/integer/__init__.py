"""Runs quantised graphs on uint8 values. `legality` brings int8 values to those."""

from irc.backends.c.emitters.integer import conversions, dynamic, elementwise, layers, pooling, transposed  # noqa: F401
