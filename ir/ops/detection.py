"""Choosing among boxes, and reading the parts of images that boxes cover."""

from __future__ import annotations

from typing import Literal

from irc.ir import checks, dims
from irc.ir.checks import FLOAT, check_rank, check_shape, common_dtype, require
from irc.ir.graph import Value
from irc.ir.op import Op, define_op
from irc.ir.ops.spatial import Spatial
from irc.ir.types import DType, PartialShape, TensorType


def _check_selection(boxes: Value, scores: Value, limit: Value, *thresholds: Value) -> DType:
    checks.size_in(limit, "the limit")
    for threshold in thresholds:
        check_rank(threshold, 0, "a threshold")
    return common_dtype(boxes, scores, *thresholds, kinds=FLOAT)


@define_op("non_max_suppression")
class NonMaxSuppression(Op):
    """Greedily picks up to `limit` boxes for each image and class. Gives int64 rows of (image, class, box).

    `boxes` is `[images, count, 4]`, each two opposite corners, and `scores` is `[images, classes, count]`; the rest
    are scalars. Boxes that score above `score_threshold` are taken best first, the earlier of equals first, unless
    their intersection over union with a picked one exceeds `iou_threshold`. A box of no area overlaps nothing. While
    that threshold is above 1/2, each pick multiplies it by `eta`. Rows come by image, then class, then pick.
    """

    eta: float = 1.0

    def infer(
        self, boxes: Value, scores: Value, limit: Value, iou_threshold: Value, score_threshold: Value
    ) -> TensorType:
        require(0 < self.eta <= 1, f"eta must be above 0 and at most 1, got {self.eta}")
        _check_selection(boxes, scores, limit, iou_threshold, score_threshold)
        check_rank(scores, 3, "the scores")
        check_shape(boxes, (scores.shape[0], scores.shape[2], 4), "the boxes")
        return TensorType(DType.INT64, [None, 3])


@define_op("soft_non_max_suppression")
class SoftNonMaxSuppression(Op):
    """Picks up to `limit` of `boxes`, `[count, 4]`, by `scores`, `[count]`. Gives int64 indices and final scores.

    The best box is picked for as long as it scores above `score_threshold`. Each pick multiplies the other scores by
    `exp(-iou**2 / (2 * sigma))`. Where `sigma` is 0, it drops the boxes whose `iou` exceeds `iou_threshold` instead.
    """

    def infer(
        self, boxes: Value, scores: Value, limit: Value, iou_threshold: Value, score_threshold: Value, sigma: Value
    ) -> list[TensorType]:
        dtype = _check_selection(boxes, scores, limit, iou_threshold, score_threshold, sigma)
        check_rank(scores, 1, "the scores")
        check_shape(boxes, (scores.shape[0], 4), "the boxes")
        return [TensorType(DType.INT64, [None]), TensorType(dtype, [None])]


class Cropping(Spatial):
    """The base of ops that give a small image per row of `boxes`, `[count, 4]`, from the image of `x` at `indices`."""

    __slots__ = ()

    def crops_type(self, x: Value, boxes: Value, indices: Value, sizes: PartialShape) -> TensorType:
        check_rank(x, 4, "the images")
        checks.check_indices(indices)
        check_rank(indices, 1, "the indices")
        check_shape(boxes, (indices.shape[0], 4), "the boxes")
        require(all(size is None or dims.at_most(1, size) is not False for size in sizes), "sizes must be positive")
        common_dtype(boxes, kinds=FLOAT)
        return TensorType(common_dtype(x, kinds=FLOAT), self.pack(boxes.shape[0], sizes, self.unpack(x)[2]))


@define_op("crop_and_resize")
class CropAndResize(Cropping):
    """Samples each box on a grid of `sizes` points that spans it, or at its middle where a size is 1.

    A box is (top, left, bottom, right), with 0 and 1 at the centres of the end pixels. Points beyond those read
    `fill`. `nearest` rounds ties up.
    """

    mode: Literal["linear", "nearest"] = "linear"
    fill: float = 0.0

    def infer(self, x: Value, boxes: Value, indices: Value, sizes: Value) -> TensorType:
        return self.crops_type(x, boxes, indices, checks.sizes_in(sizes, "sizes", 2))


@define_op("roi_align")
class RoiAlign(Cropping):
    """Cuts each box into `sizes` bins, and gives the mean of `samples` by `samples` bilinear samples in each.

    A box is (left, top, right, bottom), which times `scale` is in pixels. With `aligned` it then moves back half a
    pixel; without, it is at least one pixel wide and high. Zero `samples` means the bin's size rounded up. A sample
    over a pixel off the image is 0. The `max` mode gives the largest of the samples' four weighted terms.
    """

    sizes: tuple[int, int]
    scale: float = 1.0
    samples: int = 0
    mode: Literal["avg", "max"] = "avg"
    aligned: bool = True

    def infer(self, x: Value, boxes: Value, indices: Value) -> TensorType:
        require(self.samples >= 0, "samples must not be negative")
        return self.crops_type(x, boxes, indices, self.sizes)


@define_op("roi_pool")
class RoiPool(Cropping):
    """Cuts each box into `sizes` bins, widened to whole pixels, and gives the maximum of each; 0 if off the image.

    A box is (left, top, right, bottom), which times `scale` and rounded away from zero at ties are its end pixels.
    """

    sizes: tuple[int, int]
    scale: float = 1.0

    def infer(self, x: Value, boxes: Value, indices: Value) -> TensorType:
        return self.crops_type(x, boxes, indices, self.sizes)
