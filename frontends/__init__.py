"""Importers: one package per source framework."""

from irc.frontends.lowering import Unsupported
from irc.frontends.options import LoadOptions

__all__ = ["LoadOptions", "Unsupported"]
