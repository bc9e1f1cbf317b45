"""Imports a Caffe net, with no Caffe installed."""

from irc.frontends.caffe import frontend  # noqa: F401  (it registers itself)
from irc.frontends.caffe.importer import load
from irc.frontends.caffe.lowering import LOWERINGS, Layer

__all__ = ["LOWERINGS", "Layer", "load"]
