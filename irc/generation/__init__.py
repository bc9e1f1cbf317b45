"""Text from a decoder that keeps its cache."""

from irc.generation.sampling import Sampler
from irc.generation.stream import Generation, generate

__all__ = ["Generation", "Sampler", "generate"]
