"""The kernels and the interpreter."""

from irc.runtime import reference  # noqa: F401 (registers irc's kernels first, so that a plugin's can replace them)
from irc.runtime.interpreter import run
from irc.runtime.registry import kernel

__all__ = ["kernel", "run"]
