"""Emitters that need no kernels: they write ops of any dtype as views and maps."""

from irc.backends.program.maps import control, elementwise, indexing, products, reduction, shape  # noqa: F401
from irc.backends.program.maps.table import MAPS

__all__ = ["MAPS"]
