from itertools import product

import numpy as np
import pytest
import tensorflow as tf

from irc.ir import UnsupportedError, ops
from tests.support.tensorflow.harness import (
    Const,
    Fixed,
    case,
    check,
    check_program,
    data,
    each,
    fed,
    in_both_formats,
    run_irc,
)

IMAGE, VOLUME = data(2, 7, 8, 4), data(1, 4, 5, 6, 2)
PADDINGS = [
    {"padding": "SAME"},
    {"padding": "VALID"},
    {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 0, 1, 1, 0, 0]},
]
STEPS = [{"strides": [1, 1, 1, 1]}, {"strides": [1, 2, 2, 1]}, {"strides": [1, 3, 3, 1]}]
UNEVEN = [{"strides": [1, 1, 3, 1]}, {"strides": [1, 1, 1, 1], "dilations": [1, 2, 3, 1]}]
HALVING = {"strides": [1, 2, 2, 1], "padding": "SAME"}


def transposed(op, forward, image, filters, wrap=Const, **attributes):
    """The transpose of a convolution of `image`."""
    shape = getattr(tf.raw_ops, forward)(input=image, filter=filters, **attributes).shape
    return case(op, wrap(fed(image.shape)), Const(filters), data(*shape, dtype=image.dtype), **attributes)


def adjoint_of_grouped(sizes, filters, y):
    """TensorFlow's CPU kernel has no groups."""
    halves = zip(np.split(filters, 2, -1), np.split(y, 2, -1), strict=True)
    return tf.concat([tf.nn.conv2d_transpose(x, w, [*sizes[:3], sizes[3] // 2], 2) for w, x in halves], -1)


def dilated(filters, rows, columns):
    """Filters with zeros between their taps, since the CPU kernel of the transpose has no dilations."""
    height, width, *channels = filters.shape
    spread = np.zeros(((height - 1) * rows + 1, (width - 1) * columns + 1, *channels), filters.dtype)
    spread[::rows, ::columns] = filters
    return spread


CHANNELS_LAST = [
    *(case("Conv2D", IMAGE, Const(data(3, 2, 4, 5)), **s, **p) for s, p in product(STEPS + UNEVEN, PADDINGS)),
    *(case("Conv2D", IMAGE.astype(t), data(3, 3, 4, 2, dtype=t), **HALVING) for t in ("float64", "int32")),
    case("Conv2D", data(1, 4, 4, 1, dtype="float16"), data(2, 1, 1, 2, dtype="float16"), **HALVING),
    case("Conv2D", Fixed(IMAGE), Const(data(3, 3, 2, 6)), **HALVING),
    *(
        case("DepthwiseConv2dNative", IMAGE, Const(data(3, 2, 4, multiplier)), **steps, **padding)
        for multiplier, steps, padding in product((1, 2), STEPS[:2], PADDINGS)
    ),
    case("DepthwiseConv2dNative", IMAGE.astype("float64"), Fixed(data(3, 3, 4, 1, dtype="float64")), **HALVING),
    # The CPU kernel ignores dilations, which `tf.nn.depthwise_conv2d` honours.
    case("DepthwiseConv2dNative", IMAGE, Const(data(3, 2, 4, 2)), **UNEVEN[1], padding="SAME").against(
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME", dilations=[2, 3])
    ),
    *(
        case("Conv3D", VOLUME, Const(data(2, 3, 2, 2, 3)), strides=strides, padding=padding)
        for strides, padding in product(([1] * 5, [1, 2, 1, 3, 1]), ("SAME", "VALID"))
    ),
]
TRANSPOSED = [
    *(
        transposed("Conv2DBackpropInput", "Conv2D", IMAGE, data(3, 2, 4, 3), wrap, **steps, **padding)
        for wrap, steps, padding in product((Const, Fixed), STEPS + UNEVEN[:1], PADDINGS)
    ),
    *(
        transposed("DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNative", IMAGE, data(3, 3, 4, m), **HALVING)
        for m in (1, 2)
    ),
    *(
        transposed("Conv3DBackpropInputV2", "Conv3D", VOLUME, data(2, 3, 2, 2, 3), strides=[1, 2, 1, 3, 1], padding=p)
        for p in ("SAME", "VALID")
    ),
    case("Conv2DBackpropInput", [2, 7, 8, 4], Const(data(3, 3, 2, 6)), data(2, 4, 4, 6), **HALVING).against(
        adjoint_of_grouped
    ),
    case(
        "Conv2DBackpropInput", [2, 7, 8, 4], Const(data(3, 2, 4, 3)), data(2, 7, 8, 3), **UNEVEN[1], padding="SAME"
    ).against(lambda sizes, w, y: tf.nn.conv2d_transpose(y, dilated(w, 2, 3), sizes, 1)),
]
CASES = [
    *(variant for one in CHANNELS_LAST for variant in in_both_formats(one)),
    *(variant for one in TRANSPOSED for variant in in_both_formats(one, image=2, sizes=0)),
    case("Conv2DBackpropInput", [7, 8], Const(data(3, 3, 4, 2)), data(2, 4, 4, 2), **HALVING),
    case("Conv", IMAGE, Const(data(3, 2, 4, 5)), **HALVING),
    case("Conv", VOLUME, Const(data(2, 3, 2, 2, 3)), strides=[1, 2, 1, 1, 1], padding="VALID"),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


def test_upsampling_a_dynamic_image_is_one_op_with_static_pads():
    def upsample(x):
        batch, height, width, _ = tf.unstack(tf.shape(x))
        return tf.nn.conv2d_transpose(x, data(3, 3, 2, 4), [batch, 2 * height, 2 * width, 2], 2)

    module = check_program(upsample, [None, None, None, 4], (2, 3, 4, 4))
    assert module.outputs["y"].producer(ops.ConvTranspose).op.pads == ((0, 1), (0, 1))


def test_a_stride_over_the_channels_is_refused():
    with pytest.raises(UnsupportedError, match="over the batch or the channels"):
        run_irc(*case("Conv2D", IMAGE, data(1, 1, 4, 4), strides=[1, 1, 1, 2], padding="SAME").graph())
