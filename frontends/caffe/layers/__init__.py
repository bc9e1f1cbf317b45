"""The lowerings, one module per family of layers. Importing this package registers them all."""

from irc.frontends.caffe.layers import (  # noqa: F401
    detection,
    elementwise,
    linear,
    normalization,
    pooling,
    reduction,
    resampling,
    shape,
)
