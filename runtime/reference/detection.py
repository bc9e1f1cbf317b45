"""Non-maximum suppression, and crops of images."""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, widen
from irc.runtime.reference.sampling import filter_taps, nearest_indices, span_positions, weighted_pixels
from irc.runtime.reference.spatial import from_channels_last, to_channels_last
from irc.runtime.registry import kernel

# A larger block takes fewer NumPy calls, but its overlaps grow with the square, and may go unused.
BOX_BLOCK = 96


def box_extents(boxes: Array) -> Array:
    """A row each for the two low coordinates, the two high ones and the area."""
    corners = widen(boxes).T
    low, high = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
    return np.concatenate([low, high, (high - low).prod(0, keepdims=True)])


def box_overlaps(some: Array, others: Array) -> Array:
    """The intersection over union of each of some `box_extents` with each of others."""
    rows = some[..., None]
    shared = np.minimum(others[2], rows[2]) - np.maximum(others[0], rows[0])
    shared *= (np.minimum(others[3], rows[3]) - np.maximum(others[1], rows[1])).clip(0)
    return np.divide(shared, others[4] + rows[4] - shared, out=np.zeros_like(shared), where=shared > 0)


def pick_boxes(extents: Array, scores: Array, limit: int, threshold: Array, floor: Array, eta: float) -> list[int]:
    (order,) = np.nonzero(scores > floor)
    order, bound = order[np.argsort(-scores[order], kind="stable")], threshold[()]
    picked: list[int] = []
    # A block at a time, since the limit is mostly reached long before the last candidate.
    for start in range(0, len(order), BOX_BLOCK):
        block = order[start : start + BOX_BLOCK]
        worst = box_overlaps(extents.take(picked, 1), extents.take(block, 1)).max(0, initial=0)
        if picked:
            block, worst = block[worst <= bound], worst[worst <= bound]
        rivals = extents.take(block, 1)
        for slot, overlaps in enumerate(box_overlaps(rivals, rivals)):
            if len(picked) >= limit:
                return picked
            if worst[slot] <= bound or not picked:
                picked.append(block[slot])
                np.maximum(worst, overlaps, out=worst)
                if eta < 1 and bound > 0.5:
                    bound *= threshold.dtype.type(eta)
    return picked


@kernel(ops.NonMaxSuppression)
def non_max_suppression(
    boxes: Array, scores: Array, limit: Array, iou_threshold: Array, score_threshold: Array, *, eta: float
) -> Array:
    rows = [
        (image, label, box)
        for image, extents in enumerate(map(box_extents, boxes))
        for label, class_scores in enumerate(scores[image])
        for box in pick_boxes(extents, class_scores, int(limit), iou_threshold, score_threshold, eta)
    ]
    return np.array(rows, np.int64).reshape(len(rows), 3)


@kernel(ops.SoftNonMaxSuppression)
def soft_non_max_suppression(
    boxes: Array, scores: Array, limit: Array, iou_threshold: Array, score_threshold: Array, sigma: Array
) -> tuple[Array, Array]:
    extents, current = box_extents(boxes), np.array(widen(scores))
    (live,) = np.nonzero(current > score_threshold)
    picked: list[int] = []
    while len(live) and len(picked) < limit:
        best = live[current[live].argmax()]
        picked.append(best)
        live = live[live != best]
        overlaps = box_overlaps(extents[:, best], extents.take(live, 1))
        if sigma > 0:
            current[live] *= np.exp(overlaps * overlaps * (-0.5 / float(sigma)))
            live = live[current[live] > score_threshold]
        else:
            live = live[overlaps <= iou_threshold]
    indices = np.array(picked, np.int64)
    return indices, current[indices].astype(scores.dtype)


def cropped_images(x: Array, indices: Array, layout: str) -> Array:
    """The images, ready to be gathered from by the pixel."""
    if indices.size and not 0 <= indices.min() <= indices.max() < len(x):
        raise ValueError(f"a box names an image outside the batch of {len(x)}")
    return np.ascontiguousarray(widen(to_channels_last(x, layout)))


def crossed_taps(rows: tuple[Array, Array], columns: tuple[Array, Array]) -> list[tuple[Array, Array]]:
    """The taps of two axes, shaped to broadcast into a grid."""
    return [(rows[0][..., None], rows[1][..., None]), (columns[0][..., None, :], columns[1][..., None, :])]


@kernel(ops.CropAndResize)
def crop_and_resize(
    x: Array, boxes: Array, indices: Array, sizes: Array, *, layout: str, mode: str, fill: float
) -> Array:
    data, corners = cropped_images(x, indices, layout), widen(boxes).T
    taps, inside = [], []
    for axis, (size, count) in enumerate(zip(data.shape[1:3], sizes.tolist(), strict=True)):
        positions = span_positions(corners[axis], corners[axis + 2], size, count)
        inside.append((positions >= 0) & (positions <= size - 1))
        if mode == "nearest":
            taps.append((nearest_indices(positions, size, "round_prefer_ceil")[None], np.ones_like(positions)[None]))
        else:
            picks, weights = filter_taps(positions, mode)
            taps.append((picks.clip(0, size - 1), weights))
    result = functools.reduce(np.add, weighted_pixels(data, indices[:, None, None], crossed_taps(*taps)))
    result[~(inside[0][:, :, None] & inside[1][:, None, :])] = fill
    return from_channels_last(result.astype(x.dtype, copy=False), layout)


def bin_taps(start: Array, length: Array, bins: int, samples: int, size: int) -> tuple[Array, Array]:
    """The taps of all samples along one axis of a box, bin by bin."""
    width = length / length.dtype.type(bins)
    count = samples or max(math.ceil(width), 0)
    within = (np.arange(count, dtype=width.dtype) + 0.5) * width / max(count, 1)
    positions = np.add.outer(start + np.arange(bins, dtype=width.dtype) * width, within).ravel()
    picks, weights = filter_taps(positions.clip(0, size - 1), "linear")
    return picks.clip(0, size - 1), weights * ((positions >= -1) & (positions <= size))


@kernel(ops.RoiAlign)
def roi_align(
    x: Array, boxes: Array, indices: Array, *,
    layout: str, sizes: tuple[int, int], scale: float, samples: int, mode: str, aligned: bool,
) -> Array:  # fmt: skip
    data = cropped_images(x, indices, layout)
    corners = widen(boxes) * scale - (0.5 if aligned else 0)
    starts, lengths = corners[:, 1::-1], corners[:, :1:-1] - corners[:, 1::-1]
    if not aligned:
        lengths = np.maximum(lengths, 1)
    result = np.zeros((len(boxes), *sizes, data.shape[3]), data.dtype)
    for crop, image, start, length in zip(result, indices, starts, lengths, strict=True):
        taps = [bin_taps(start[axis], length[axis], sizes[axis], samples, data.shape[1 + axis]) for axis in (0, 1)]
        values = functools.reduce(
            np.add if mode == "avg" else np.maximum, weighted_pixels(data, image, crossed_taps(*taps))
        )
        if values.size:
            binned = values.reshape(sizes[0], len(values) // sizes[0], sizes[1], -1, data.shape[3])
            crop[...] = binned.mean((1, 3)) if mode == "avg" else binned.max((1, 3))
    return from_channels_last(result.astype(x.dtype, copy=False), layout)


def bin_spans(first: int, last: int, bins: int) -> list[slice]:
    edges = np.arange(bins + 1, dtype=np.float32) * (np.float32(max(last - first + 1, 1)) / np.float32(bins))
    return [
        slice(max(math.floor(low) + first, 0), max(math.ceil(high) + first, 0))
        for low, high in itertools.pairwise(edges.tolist())
    ]


@kernel(ops.RoiPool)
def roi_pool(x: Array, boxes: Array, indices: Array, *, layout: str, sizes: tuple[int, int], scale: float) -> Array:
    data, scaled = cropped_images(x, indices, layout), (widen(boxes) * scale).astype(np.float64)
    corners = np.trunc(scaled + np.copysign(0.5, scaled)).astype(np.int64).tolist()
    result = np.zeros((len(boxes), *sizes, data.shape[3]), data.dtype)
    for crop, image, (left, top, right, bottom) in zip(result, indices, corners, strict=True):
        spans = enumerate(bin_spans(top, bottom, sizes[0])), enumerate(bin_spans(left, right, sizes[1]))
        for (row, rows), (column, columns) in itertools.product(*spans):
            if (pixels := data[image, rows, columns]).size:
                crop[row, column] = pixels.max((0, 1))
    return from_channels_last(result.astype(x.dtype, copy=False), layout)
