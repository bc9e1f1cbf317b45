"""Reductions over the rows that share a segment id."""

from __future__ import annotations

from irc.frontends.guards import checked_indices
from irc.frontends.segments import SEGMENT_REDUCTIONS, reduce_sorted_segments, reduce_unsorted_segments
from irc.frontends.tensorflow.lowering import SourceNode, lowering
from irc.ir import Builder, Value, ops


@lowering(*(f"UnsortedSegment{kind}" for kind in SEGMENT_REDUCTIONS))
def unsorted_segments(b: Builder, node: SourceNode, x: Value, ids: Value, count: Value) -> Value:
    return reduce_unsorted_segments(b, node.op.removeprefix("UnsortedSegment"), x, ids, count)


@lowering(*(f"Segment{kind}" for kind in (*SEGMENT_REDUCTIONS, "Mean")))
def segments(b: Builder, node: SourceNode, x: Value, ids: Value) -> Value:
    return reduce_sorted_segments(b, node.op.removeprefix("Segment"), x, ids, None)


@lowering(*(f"SparseSegment{kind}{end}" for kind in ("Sum", "Mean", "SqrtN") for end in ("", "WithNumSegments")))
def sparse_segments(
    b: Builder, node: SourceNode, x: Value, indices: Value, ids: Value, count: Value | None = None
) -> Value:
    kind = node.op.removeprefix("SparseSegment").removesuffix("WithNumSegments")
    return reduce_sorted_segments(b, kind, b.emit(ops.Gather(), x, checked_indices(b, indices)), ids, count)
