"""The lowerings of TensorFlow's plain ops: one module per family. Importing this package registers them all."""

from irc.frontends.tensorflow.ops import (  # noqa: F401
    activation,
    blocks,
    convolution,
    creation,
    detection,
    elementwise,
    fused,
    image,
    indexing,
    linear,
    normalization,
    pooling,
    quantization,
    random,
    recurrent,
    reduction,
    segments,
    shape,
    signal,
    slicing,
)
