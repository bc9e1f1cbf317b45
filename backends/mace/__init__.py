"""The `mace` target."""

from irc.backends.mace.backend import Mace

__all__ = ["Mace"]
