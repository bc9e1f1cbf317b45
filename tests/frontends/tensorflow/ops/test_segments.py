from itertools import product

import numpy as np

from tests.support.tensorflow.harness import (
    case,
    check,
    data,
    each,
    fed,
)

TYPES = ("float32", "int32")
SORTED = fed([0, 0, 2, 3, 3])
PICKS = fed([4, 0, 0, 1, 3])
INFINITIES = fed([-np.inf, np.inf], "float32")
MEANS = ("Sum", "Mean", "SqrtN")

CASES = [
    *(
        case(f"UnsortedSegment{kind}", data(5, 3, dtype=dtype), fed([2, 0, -1, 2, 3]), 5)
        for kind, dtype in product(("Sum", "Prod", "Max", "Min"), TYPES)
    ),
    case("UnsortedSegmentSum", data(2, 2, 3), fed([[1, 0], [1, 1]], "int64"), fed(3)),
    *(
        case(f"Segment{kind}", data(5, 3, dtype=dtype), SORTED)
        for kind, dtype in product(("Sum", "Prod", "Max", "Min", "Mean"), TYPES)
    ),
    *(case(op, INFINITIES, [0, 1]) for op in ("SegmentMax", "SegmentMin")),
    *(case(op, INFINITIES, [0, 1], 2) for op in ("UnsortedSegmentMax", "UnsortedSegmentMin")),
    case("SegmentSum", data(0, 3), fed([])),
    *(case(f"SparseSegment{kind}", data(6, 3), PICKS, SORTED) for kind in MEANS),
    *(case(f"SparseSegment{kind}WithNumSegments", data(6, 3), PICKS, SORTED, 6) for kind in MEANS),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)
