"""Plain loops for the layers and settings that OpenCV lacks or computes otherwise than Caffe."""

import itertools
import math

import numpy as np

LOWEST = np.finfo(np.float32).min


def pool(x, reduce, kernel, stride, pad=(0, 0)):
    """`reduce(elements, their flat indices, area of the window within the padded image)` for each window."""
    height, width = x.shape[2:]
    spans = []
    for size, k, s, p in zip((height, width), kernel, stride, pad, strict=True):
        count = math.ceil((size + 2 * p - k) / s) + 1
        count -= any(pad) and (count - 1) * s >= size + p
        spans.append([range(i * s - p, min(i * s - p + k, size + p)) for i in range(count)])
    y = np.zeros((*x.shape[:2], *map(len, spans)))
    for n, c, i, j in np.ndindex(y.shape):
        cells = list(itertools.product(spans[0][i], spans[1][j]))
        indices = [row * width + column for row, column in cells if 0 <= row < height and 0 <= column < width]
        y[n, c, i, j] = reduce(x[n, c].ravel()[indices], indices, len(cells))
    return y


def largest(elements, indices, area):
    return max(elements, default=LOWEST)


def place_of_largest(elements, indices, area):
    return indices[elements.argmax()]


def average(elements, indices, area):
    return elements.sum() / area


def self_weighted(elements, indices, area):
    return (elements**2).sum() / elements.sum()


def im2col(x, kernel, stride, pad, dilation):
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    reach = (kernel - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, (reach, reach), (2, 3))
    windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), -1, *windows.shape[2:4])


def correlate(x, weights):
    """Unpadded, over any number of spatial axes."""
    axes = tuple(range(2, x.ndim))
    windows = np.lib.stride_tricks.sliding_window_view(x, weights.shape[2:], axes)
    summed = np.tensordot(windows, weights, ((1, *range(x.ndim, windows.ndim)), (1, *axes)))
    return np.moveaxis(summed, -1, 1)


def depthwise(x, weights):
    return np.concatenate([correlate(x[:, [c]], weights[[c]]) for c in range(x.shape[1])], 1)


def unpool(x, mask, height, width):
    y = np.zeros((*x.shape[:2], height, width))
    for n, c, i, j in np.ndindex(x.shape):
        y[n, c].flat[int(mask[n, c, i, j])] = x[n, c, i, j]
    return y


def bilinear(x, height, width):
    """With aligned corners."""
    for axis, size in ((2, height), (3, width)):
        old = np.arange(x.shape[axis])
        points = np.linspace(0, old[-1], size)
        x = np.apply_along_axis(lambda line, points=points, old=old: np.interp(points, old, line), axis, x)
    return x


def ranked(x, axis, count):
    """The indices of the largest elements, the later of equals first."""
    return np.flip(np.argsort(x, axis, kind="stable"), axis).take(range(count), axis)


def standardised(x, axes, inner=0.0, outer=0.0):
    return (x - x.mean(axes, keepdims=True)) / (np.sqrt(x.var(axes, keepdims=True) + inner) + outer)


def detections(offsets, scores, priors, *, code, top_k, keep, floor, overlap, eta, shared, background, encoded):
    """SSD's DetectionOutput, one box at a time."""
    corners, variances = priors[0].reshape(2, -1, 4)
    rows = []
    for image in range(len(offsets)):
        found = []
        for label, column in enumerate(scores[image].reshape(len(corners), -1).T):
            if label == background:
                continue
            deltas = offsets[image].reshape(len(corners), -1, 4)[:, 0 if shared else label] * (
                1 if encoded else variances
            )
            picked, limit = [], overlap
            for index in [i for i in np.argsort(-column, kind="stable") if column[i] > floor][:top_k]:
                box = _decoded(corners[index], deltas[index], code)
                if all(_overlap(box, other) <= limit for other in picked):
                    picked.append(box)
                    found.append([image, label, column[index], *box])
                    limit *= eta if limit > 0.5 else 1
        rows += sorted(sorted(found, key=lambda row: -row[2])[:keep], key=lambda row: row[1])
    return np.array([[rows or [[image] + [-1] * 6 for image in range(len(offsets))]]])


def _decoded(prior, delta, code):
    size = prior[2:] - prior[:2]
    if code == "CENTER_SIZE":
        centre, half = prior[:2] + size / 2 + delta[:2] * size, np.exp(delta[2:]) * size / 2
        return np.r_[centre - half, centre + half]
    return prior + delta * (1 if code == "CORNER" else np.r_[size, size])


def _overlap(a, b):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    if sides.min() <= 0:
        return 0
    return sides.prod() / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - sides.prod())
