"""The lowerings of TensorFlow's plain ops: one module per family. Importing this package registers them all."""

from irc.frontends.tensorflow.ops import (  # noqa: F401
    activation,
    blocks,
    convolution,
    elementwise,
    indexing,
    linear,
    normalization,
    pooling,
    random,
    reduction,
    segments,
    shape,
    slicing,
)
