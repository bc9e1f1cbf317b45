"""Imports what `torch.export` traces, with no PyTorch installed."""

from irc.frontends.pytorch import frontend  # noqa: F401  (it registers itself)
from irc.frontends.pytorch.lowering import LOWERINGS, SourceNode
from irc.frontends.pytorch.model import load

__all__ = ["LOWERINGS", "SourceNode", "load"]
