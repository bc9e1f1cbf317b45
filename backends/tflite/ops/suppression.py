"""Non-maximum suppression of one image and class, on the runtime's kernel.

That kernel breaks ties its own way, suppresses at the threshold as well as above it, and picks again and again a box
that does not overlap itself. So it gets ranks for scores, the next float for a threshold, and only boxes with an area.
"""

from __future__ import annotations

import functools

import numpy as np

from irc.backends.tflite.model import EMITTERS, Subgraph, int32
from irc.backends.tflite.ops.indexing import size_of
from irc.backends.tflite.ops.kernels import FLOAT
from irc.ir import Array, DType, Node, TensorType, Value, ops

_INDEX = TensorType(DType.INT32, ())
_FLOAT32 = np.finfo(np.float32)


def has_plain_threshold(node: Node[ops.NonMaxSuppression]) -> bool:
    """Whether the threshold is a constant that every box with an area exceeds against itself."""
    threshold = node.operands[3].const
    return node.op.eta == 1 and threshold is not None and bool(0 <= threshold < 1)


def _unfit(node: Node[ops.NonMaxSuppression]) -> str | None:
    _, scores, *_ = node.operands
    return None if scores.shape[:2] == (1, 1) and has_plain_threshold(node) else ""


def _float32(value: float | np.float32) -> Array:
    return np.asarray(value, np.float32)


def _has_area(g: Subgraph, boxes: Value) -> Value:
    """Whether the area is above 0, and small enough for the kernel to add it to itself."""
    floats, flags = (TensorType(dtype, boxes.shape[:1]) for dtype in (DType.FLOAT32, DType.BOOL))
    on_floats = functools.partial(g.op, out=floats)
    top, left, bottom, right = (on_floats("GATHER", boxes, int32(slot), axis=1) for slot in range(4))
    areas = on_floats("ABS", on_floats("MUL", on_floats("SUB", bottom, top), on_floats("SUB", right, left)))
    bounds = (("GREATER", _float32(0)), ("LESS", _float32(_FLOAT32.max / 2)))
    return g.op("LOGICAL_AND", *(g.op(operator, areas, bound, out=flags) for operator, bound in bounds), out=flags)


def _leading(g: Subgraph, x: Value, count: Value) -> Value:
    """`x[:count]`"""
    length = g.op("RESHAPE", count, int32([1]), out=TensorType(DType.INT32, [1]))
    return g.op("STRIDED_SLICE", x, int32([0]), length, int32([1]), out=x)


@EMITTERS.register(ops.NonMaxSuppression, dtypes=FLOAT, unless=_unfit)
def non_max_suppression(g: Subgraph, node: Node[ops.NonMaxSuppression]) -> Value:
    boxes, scores, limit, iou_threshold, score_threshold = node.operands
    assert iou_threshold.const is not None
    some = node.result.shape[0]  # stands for every size that depends on values
    floats, indices, flags = (TensorType(dtype, [some]) for dtype in (DType.FLOAT32, DType.INT32, DType.BOOL))

    def positions(mask: Value) -> Value:
        column = g.op("WHERE", mask, out=TensorType(DType.INT64, [some, 1]))
        return g.cast(g.op("RESHAPE", column, int32([-1]), out=TensorType(DType.INT64, [some])), DType.INT32)

    # A spare box of no area comes last, since the runtime's gather and sort fail on nothing.
    count = scores.shape[2]
    boxes = g.op("RESHAPE", boxes, int32([-1, 4]), out=TensorType(DType.FLOAT32, [count, 4]))
    boxes = g.op("PAD", boxes, int32([[0, 1], [0, 0]]), out=TensorType(DType.FLOAT32, [count + 1, 4]))
    scores = g.op("RESHAPE", scores, int32([-1]), out=TensorType(DType.FLOAT32, [count]))
    passes = g.op("GREATER", scores, score_threshold, out=TensorType(DType.BOOL, [count]))
    scores = g.op("PADV2", scores, int32([[0, 1]]), _float32(-np.inf), out=TensorType(DType.FLOAT32, [count + 1]))
    candidates = positions(g.op("CONCATENATION", passes, np.array([True]), out=TensorType(DType.BOOL, [count + 1])))

    total = size_of(g, candidates, 0)
    assert isinstance(total, Value)
    _, order = g.op_all("TOPK_V2", g.op("GATHER", scores, candidates, out=floats), total, out=[floats, indices])
    candidates = g.op("GATHER", candidates, order, out=indices)
    boxes = g.op("GATHER", boxes, candidates, out=TensorType(DType.FLOAT32, [some, 4]))
    has_area = _has_area(g, boxes)
    ranks = g.cast(g.op("RANGE", total, int32(0), int32(-1), out=indices), DType.FLOAT32)

    # The runtime allocates the limit in full.
    most = g.op("MINIMUM", g.cast(limit, DType.INT64), g.cast(total, DType.INT64), out=TensorType(DType.INT64, ()))
    most = g.cast(g.op("MAXIMUM", most, np.zeros((), np.int64), out=most), DType.INT32)
    padded, made = g.op_all(
        "NON_MAX_SUPPRESSION_V4",
        boxes,
        g.op("SELECT_V2", has_area, ranks, _float32(0), out=floats),
        most,
        np.asarray(np.nextafter(iou_threshold.const, np.float32(1)).clip(_FLOAT32.tiny)),  # subnormals may count as 0
        _float32(0),
        out=[indices, _INDEX],
    )
    # Boxes of no area overlap nothing, so each takes its place among the picks.
    flat = positions(g.op("LOGICAL_NOT", has_area, out=flags))
    joined = g.op("CONCATENATION", _leading(g, padded, made), flat, out=indices)
    mirrored, _ = g.op_all("TOPK_V2", g.op("NEG", joined, out=indices), size_of(g, joined, 0), out=[indices, indices])
    spare_rank = g.op("SUB", size_of(g, joined, 0), int32(1), out=_INDEX)
    picks = g.op("GATHER", candidates, g.op("NEG", mirrored, out=indices), out=indices)
    column = g.op("EXPAND_DIMS", picks, int32(1), out=TensorType(DType.INT32, [some, 1]))
    rows = g.op("PAD", column, int32([[0, 0], [2, 0]]), out=TensorType(DType.INT32, [some, 3]))
    return _leading(g, g.cast(rows, DType.INT64), g.op("MINIMUM", most, spare_rank, out=_INDEX))
