"""A compiler for trained neural networks."""

from irc.api import compile, load, optimize
from irc.backends.packages import load_package
from irc.generation import generate
from irc.ir.errors import CompileWarning, Error
from irc.report import Port, Report

__all__ = ["CompileWarning", "Error", "Port", "Report", "compile", "generate", "load", "load_package", "optimize"]
