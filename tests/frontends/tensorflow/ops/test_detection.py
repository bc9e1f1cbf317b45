from itertools import product

import numpy as np

from tests.support.tensorflow.harness import (
    BOTH,
    Fixed,
    case,
    check,
    data,
    each,
    fed,
)


def boxes(*shape):
    corners = data(*shape, 2, low=-0.1, high=0.6)
    return np.concatenate([corners, corners + data(*shape, 2, low=0.3, high=0.6, seed=1)], -1)


BOXES, SCORES = boxes(30), data(30, low=-0.2, high=1)

CASES = [
    case("NonMaxSuppression", BOXES, SCORES, 20),
    case("NonMaxSuppression", BOXES[:, [2, 3, 0, 1]], SCORES, 20, iou_threshold=0.2),
    *(case("NonMaxSuppressionV2", BOXES, SCORES, limit, 0.4) for limit in (0, 3, fed(99))),
    case("NonMaxSuppressionV2", BOXES[:0], SCORES[:0], 5, 0.4),
    case("NonMaxSuppressionV3", BOXES, SCORES, 20, fed(0.4, "float32"), fed(0.3, "float32")),
    case("NonMaxSuppressionV3", BOXES.astype("float16"), SCORES.astype("float16"), 20, 0.4, 0.3),
    *(case("NonMaxSuppressionV4", BOXES, SCORES, 20, 0.4, 0.3, pad_to_max_output_size=pad) for pad in BOTH),
    *(
        case("NonMaxSuppressionV5", BOXES, SCORES, 20, 0.4, 0.3, sigma, pad_to_max_output_size=pad)
        for sigma, pad in product((0.0, 0.5, fed(0, "float32")), BOTH)
    ),
    *(
        case(
            "CombinedNonMaxSuppression",
            *(Fixed(boxes(2, 9, kinds)), data(2, 9, 3, low=0, high=1), per_class, total, 0.4, 0.3),
            pad_per_class=flag,
            clip_boxes=flag,
        )
        for kinds, (per_class, total), flag in product((1, 3), ((2, 5), (4, 40)), BOTH)
    ),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)
