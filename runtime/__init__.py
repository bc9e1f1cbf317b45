"""The NumPy kernels and the interpreter."""

from irc.runtime.interpreter import run
from irc.runtime.registry import kernel

__all__ = ["kernel", "run"]
