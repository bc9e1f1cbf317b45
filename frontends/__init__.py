"""Importers: one package per source framework."""

from irc.frontends.base import Frontend, define_frontend
from irc.frontends.candidate import Candidate
from irc.frontends.lowering import Unsupported
from irc.frontends.options import LoadOptions, declare_input
from irc.frontends.oracle import Oracle, Source, Tap

__all__ = [
    "Candidate",
    "Frontend",
    "LoadOptions",
    "Oracle",
    "Source",
    "Tap",
    "Unsupported",
    "declare_input",
    "define_frontend",
]
