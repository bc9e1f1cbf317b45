"""One emitter per op that MACE can express. Importing this package registers them."""

from irc.backends.mace.ops import elementwise, layers, reduction, shape

__all__ = ["elementwise", "layers", "reduction", "shape"]
