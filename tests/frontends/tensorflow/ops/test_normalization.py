from itertools import product

import tensorflow as tf

from tests.support.tensorflow.harness import (
    BOTH,
    REALS,
    Const,
    case,
    check,
    data,
    each,
    in_both_formats,
)

IMAGE = data(2, 3, 5, 4)
SCALE, OFFSET, MEAN, VARIANCE = data(4), data(4, seed=1), data(4, seed=2), data(4, low=0.01, high=0.1)
PARAMETERS = (SCALE, OFFSET, MEAN, VARIANCE)
VERSIONS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")

CHANNELS_LAST = [
    *(case("BiasAdd", data(*shape, 4), OFFSET) for shape in ((2,), (2, 3), (2, 3, 5), (2, 1, 3, 5))),
    *(case("BiasAdd", IMAGE.astype(dtype), OFFSET.astype(dtype)) for dtype in REALS),
    # The outputs after the third are reserved for the gradient.
    *(case(op, IMAGE, *PARAMETERS, is_training=training).first(3) for op, training in product(VERSIONS, BOTH)),
    *(
        case("FusedBatchNormV3", x, *PARAMETERS, is_training=training, epsilon=0.01).first(3)
        for x, training in product((IMAGE, IMAGE.astype("float16")), BOTH)
    ),
    case("FusedBatchNormV3", IMAGE, *PARAMETERS, exponential_avg_factor=0.25).first(3),
    case("FusedBatchNorm", IMAGE, SCALE, OFFSET, Const(data(0)), Const(data(0))).first(3),
]
CASES = [
    *(variant for one in CHANNELS_LAST for variant in in_both_formats(one)),
    case("FusedBatchNormV3", data(2, 2, 3, 2, 4), *PARAMETERS, is_training=False, data_format="NDHWC").first(1),
    case("BiasAddV1", IMAGE, OFFSET),
    *(
        case(
            "BatchNormWithGlobalNormalization",
            *(IMAGE, MEAN, VARIANCE, OFFSET, SCALE),
            variance_epsilon=0.01,
            scale_after_normalization=scaled,
        ).against(lambda *x, scaled=scaled: tf.nn.batch_norm_with_global_normalization(*x, 0.01, scaled))
        for scaled in BOTH
    ),
    case("LRN", data(2, 2, 2, 13)),
    *(case("LRN", IMAGE, depth_radius=radius, bias=2.0, alpha=0.3, beta=0.75) for radius in (0, 1, 2)),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)
