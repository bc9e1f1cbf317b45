"""Writers: one package per target."""

from irc.backends.base import Backend, Written, define_backend, option
from irc.backends.runtime import Runtime, Session

__all__ = ["Backend", "Runtime", "Session", "Written", "define_backend", "option"]
