"""The `graphdef` target."""

from irc.backends.graphdef.backend import FrozenGraph

__all__ = ["FrozenGraph"]
