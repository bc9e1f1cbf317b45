from itertools import product

from tests.support.tensorflow.harness import (
    BOTH,
    Fixed,
    case,
    check,
    data,
    each,
    fed,
)

IMAGE = data(2, 5, 6, 3)
FLAGS = ({}, {"align_corners": True}, {"half_pixel_centers": True})
SIZES = ([10, 12], [3, 13], [1, 4])
RESIZES = ("ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor")
BOXES = fed([[0, 0, 1, 1], [0.1, 0.3, 0.7, 0.65], [0.9, 0.8, 0.2, 0.1], [-0.3, 0.4, 0.6, 1.4]], "float32")
KERNELS = ("gaussian", "keyscubic", "lanczos1", "lanczos3", "lanczos5", "mitchellcubic", "triangle")

CASES = [
    *(case(op, IMAGE, size, **flags) for op, size, flags in product(RESIZES, SIZES, FLAGS)),
    *(
        case(op, data(1, 4, 4, 1, dtype=dtype, low=0, high=255), Fixed(fed([7, 3])))
        for op, dtype in product((*RESIZES, "ResizeArea"), ("uint8", "int32", "float16", "float64"))
    ),
    *(case("ResizeArea", IMAGE, size, **flags) for size, flags in product((*SIZES, [2, 2]), FLAGS[:2])),
    *(
        case("CropAndResize", IMAGE, BOXES, fed([1, 0, 0, 1]), size, method=method, extrapolation_value=fill)
        for (size, fill), method in product((([4, 3], 0.0), ([1, 7], -9.0)), ("bilinear", "nearest"))
    ),
    case("CropAndResize", data(1, 5, 6, 3, dtype="uint8", low=0, high=255), BOXES, [0] * 4, Fixed(fed([2, 3]))),
    case("CropAndResize", IMAGE, BOXES[:0], fed([]), [2, 3]),
    *(
        case("ScaleAndTranslate", IMAGE, [3, 13], [3 / 5, 13 / 6], [0.0, 0.0], kernel_type=kernel, antialias=antialias)
        for kernel, antialias in product(KERNELS, BOTH)
    ),
    case("ScaleAndTranslate", IMAGE, Fixed(fed([6, 7])), fed([0.7, 1.3], "float32"), [1.2, -2.3]),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)
