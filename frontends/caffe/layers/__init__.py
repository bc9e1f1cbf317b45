"""The lowerings, one module per family of layers. Importing a module registers them."""

from irc.frontends.caffe.layers import detection, elementwise, linear, normalization, pooling, resampling, shape

__all__ = ["detection", "elementwise", "linear", "normalization", "pooling", "resampling", "shape"]
