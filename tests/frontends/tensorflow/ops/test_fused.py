import pytest
import tensorflow as tf

from irc.ir import UnsupportedError
from tests.support.tensorflow.harness import (
    BOTH,
    Const,
    case,
    check,
    data,
    each,
    run_irc,
)

IMAGE, FILTERS, BIAS = data(2, 5, 6, 3), Const(data(3, 3, 3, 4, low=-0.3, high=0.3)), data(4)
WINDOW = {"strides": [1, 2, 2, 1], "padding": "SAME"}
NORM = (BIAS, data(4, seed=1), data(4, seed=2), data(4, low=0.1))
AMOUNTS = [[0, 0], [1, 2], [2, 0], [0, 0]]
ENDINGS = ([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"])
# The activations that only oneDNN's kernels fuse.
OTHERS = {
    "GeluApproximate": lambda x: tf.nn.gelu(x, approximate=True),
    "GeluExact": tf.nn.gelu,
    "Sigmoid": tf.sigmoid,
    "Tanh": tf.tanh,
}


def conv(arguments, **attributes):
    return case("_FusedConv2D", IMAGE, FILTERS, arguments, (), num_args=len(arguments), **WINDOW, **attributes)


CASES = [
    *(conv((BIAS,), fused_ops=["BiasAdd", *ending]) for ending in ENDINGS),
    *(conv(NORM, fused_ops=["FusedBatchNorm", *ending], epsilon=0.1) for ending in ENDINGS[:2]),
    conv((BIAS, data(2, 3, 3, 4)), fused_ops=["BiasAdd", "Add", "Relu"]).against(
        lambda x, w, more, _: tf.nn.relu(tf.nn.conv2d(x, w, **WINDOW) + more[0] + more[1])
    ),
    *(
        case("_FusedMatMul", data(2, 3), data(4, 3), (BIAS,), transpose_b=True, fused_ops=["BiasAdd", *ending])
        for ending in ENDINGS
    ),
    case("_FusedMatMul", data(2, 3), data(3, 4), (BIAS,), fused_ops=["BiasAdd", "LeakyRelu"], leakyrelu_alpha=0.5),
    *(
        case("_FusedMatMul", data(2, 3), data(3, 4), (BIAS,), fused_ops=["BiasAdd", name]).against(
            lambda x, w, more, function=function: function(tf.matmul(x, w) + more[0])
        )
        for name, function in OTHERS.items()
    ),
    case("_FusedDepthwiseConv2dNative", IMAGE, FILTERS, (data(12),), fused_ops=["BiasAdd", "Relu6"], **WINDOW).against(
        lambda x, w, more: tf.nn.relu6(tf.nn.depthwise_conv2d(x, w, **WINDOW) + more[0])
    ),
    # Past the first image, TensorFlow's kernels differ from the ops that they fuse. irc follows those ops.
    case("FusedPadConv2D", IMAGE, AMOUNTS, FILTERS, mode="REFLECT", **WINDOW).against(
        lambda x, amounts, w: tf.nn.conv2d(tf.pad(x, amounts, "REFLECT"), w, **WINDOW)
    ),
    *(case("FusedPadConv2D", IMAGE[:1], AMOUNTS, FILTERS, mode=mode, **WINDOW) for mode in ("REFLECT", "SYMMETRIC")),
    *(
        case(
            "FusedResizeAndPadConv2D",
            IMAGE[:1],
            [7, 9],
            AMOUNTS,
            FILTERS,
            mode="REFLECT",
            resize_align_corners=a,
            **WINDOW,
        )
        for a in BOTH
    ),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


def test_an_unknown_fused_op_is_named():
    with pytest.raises(UnsupportedError, match="a fused Mish"):
        run_irc(*conv((BIAS,), fused_ops=["BiasAdd", "Mish"]).graph())
