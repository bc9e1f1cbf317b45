"""Importers: one package per source framework."""

from irc.frontends.base import Frontend, define_frontend
from irc.frontends.candidate import Candidate
from irc.frontends.lowering import Unsupported
from irc.frontends.options import LoadOptions, declare_input
from irc.frontends.oracle import Oracle, Probe, Source

__all__ = [
    "Candidate",
    "Frontend",
    "LoadOptions",
    "Oracle",
    "Probe",
    "Source",
    "Unsupported",
    "declare_input",
    "define_frontend",
]
