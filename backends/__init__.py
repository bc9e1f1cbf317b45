"""Writers: one package per target."""

from irc.backends.base import Backend, Written, define_backend

__all__ = ["Backend", "Written", "define_backend"]
