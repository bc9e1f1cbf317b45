"""The cases of `op_cases` for suppression and for pooling regions, at the edges where runtimes disagree."""

import attrs
import numpy as np

from tests.support.cases.case_builder import fed, op


def _crowd(images, classes, count):
    """Boxes that overlap, with flipped and flat ones among them, and scores with many ties."""
    rng = np.random.default_rng(count)
    corners = rng.integers(0, 6, (images, count, 2))
    boxes = np.concatenate([corners, corners + rng.integers(-3, 6, corners.shape)], 2)
    return boxes, rng.integers(0, 10, (images, classes, count)) / 10


def _suppression():
    def case(title, boxes, scores, limit=50, iou=0.5, floor=0.1, call="", shapes=(None, None), dtype="float32"):
        settings = [np.int64(limit), *np.array([iou, floor], dtype)]
        operands = fed(boxes, dtype, shapes[0]), fed(scores, dtype, shapes[1])
        built = op(f"non_max_suppression {call}".strip(), *operands, *settings)
        return attrs.evolve(built, name=f"non_max_suppression-{title}")

    scores, crowd, dynamic = [[[0.9, 0.8]]], _crowd(2, 3, 40), ("n, k, 4", "n, c, k")
    yield case("best-box-of-no-area", [[[1, 0, 1, 1], [0, 0, 0.5, 0.5]]], scores)
    yield case("apart-at-threshold-0", [[[0, 0, 1, 1], [2, 2, 3, 3]]], scores, iou=0)
    yield case("overlap-at-the-threshold", [[[0, 0, 1, 1], [0, 0, 1, 2]]], scores)
    yield case("equal-at-threshold-1", [[[0, 0, 1, 1], [0, 0, 1, 1]]], scores, iou=1)
    yield case(
        "scores-not-finite", [np.add(np.eye(4), [0, 0, 2, 2])], [[[np.nan, -np.inf, -1, np.inf]]], 9, 0.9, -np.inf
    )
    yield case("ties", *_crowd(1, 1, 60), iou=0.25)
    yield case("limit-reached", *crowd, limit=4)
    yield case("limit-0", *crowd, limit=0)
    yield case("no-limit", *crowd, limit=2**63 - 1, iou=0)
    yield case("dynamic", *crowd, iou=0.25, shapes=dynamic)
    yield case("class-without-picks", crowd[0], crowd[1] * [[0], [1], [0]], shapes=dynamic)
    yield case("nothing-passes", *crowd, floor=2)
    yield case("adaptive", *crowd, iou=0.9, call="eta=0.7")
    yield case("float16", *crowd, dtype="float16")
    yield op("non_max_suppression", *map(fed, crowd), fed(7, "int32"), fed(0.25), fed(0.3))
    for sigma in (0, 0.3):
        settings = np.int64(12), np.float32(0.25), np.float32(0.1), fed(sigma)
        operands = fed(crowd[0][0], shape="k, 4"), fed(np.linspace(0, 1, 40), shape="k")
        built = op("soft_non_max_suppression", *operands, *settings, results=2)
        yield attrs.evolve(built, name=f"soft_non_max_suppression-sigma={sigma}")


def _regions():
    # Inside, over each edge, wholly outside, of no size, and back to front.
    corners = [[0.4, 0.7, 8.2, 5.1], [-3.3, -2.6, 4.5, 3.5], [6.1, 3.2, 13.3, 9.9], [20, 20, 25, 25], [2, 2, 2, 2]]
    x, images = "float32[2, 7, 9, 3]", fed([1, 0, 0, 1, 1, 0], "int64", "r")
    boxes = fed([*corners, [5.2, 4.1, 1.3, 1.4]], shape="r, 4")
    nothing = fed(np.zeros((0, 4)), shape="none, 4"), fed([], "int64", "none")
    for call in ("roi_align", "roi_align samples=2,", "roi_pool"):
        yield from (op(f"{call} sizes=[2, 3]", x, *regions) for regions in ((boxes, images), nothing))
    for options in ("samples=3", "aligned=false, scale=0.7", 'mode="max"', 'mode="max", samples=1'):
        yield op(f"roi_align sizes=[3, 2], {options}", x, boxes, images)


DETECTION = [*_suppression(), *_regions()]
