"""The `mnn` target: a FlatBuffer that MNN runs."""

from irc.backends.mnn.backend import Mnn

__all__ = ["Mnn"]
