"""A compiler for trained neural networks."""

from irc.api import compile, load, optimize
from irc.ir.errors import CompileWarning, Error
from irc.packages import load_package
from irc.report import Port, Report

__all__ = ["CompileWarning", "Error", "Port", "Report", "compile", "load", "load_package", "optimize"]
