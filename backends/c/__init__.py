"""The `c` target: a folder of C source that builds a library without Python or irc."""

from irc.backends.c.backend import CBackend

__all__ = ["CBackend"]
