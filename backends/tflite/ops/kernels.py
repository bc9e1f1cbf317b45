"""What LiteRT's kernels have in common."""

from __future__ import annotations

from irc.backends.emitters import Objection, dtypes
from irc.ir import Node, Op

FLOAT = dtypes("float32")
NARROW_NUMBERS = dtypes("float32 int32")
NUMBERS = dtypes("float32 int32 int64")
NUMBERS_AND_BOOL = dtypes("float32 int32 int64 bool")
MOVABLE = dtypes("float32 int32 int64 int16 int8 uint8 bool")


def rank_above(limit: int) -> Objection:
    def objection(node: Node[Op]) -> str | None:
        rank = max(value.rank for value in (*node.operands, *node.results))
        return f"the runtime takes at most {limit} axes" if rank > limit else None

    return objection
