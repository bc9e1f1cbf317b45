"""Tells where a model may count on exact arithmetic, so that its last digits are no longer ours to change."""

from __future__ import annotations

import numpy as np

from irc.ir import Array, Op, Trait, Value, ops

# Sums of such weights and 8-bit data can fit in a float32. Trained weights need more, even rounded to bfloat16,
# because the small ones lie on a finer grid than the large.
_FEW_BITS = 12
# A test of a sum stands close behind it. A longer search would only find the threshold at the end of a network.
_MAX_STEPS = 6
# The search's width at each step, which keeps it linear where a value has many readers.
_MAX_VALUES = 64

_DISCONTINUOUS = (
    *(ops.Comparison, ops.Sign, ops.Floor, ops.Ceil, ops.Round, ops.FloorDiv, ops.TruncDiv, ops.Mod, ops.Rem),
    *(ops.ArgReduce, ops.TopK, ops.NonZero, ops.Unique),
)
_KEEPS_EXACT = (
    *(ops.Identity, ops.Reshaping, ops.Transpose, ops.Expand, ops.Tile, ops.Concat, ops.Split, ops.Pad, ops.Slice),
    *(ops.Gather, ops.GatherElements, ops.GatherND, ops.DepthToSpace, ops.SpaceToDepth, ops.Resize),
    *(ops.Reduce, ops.Cumulative, ops.Pool),
)


def has_few_bits(filters: Array) -> Array:
    """For each row, whether it holds only integers, or only small multiples of one power of two."""
    wide = filters.astype(np.promote_types(filters.dtype, np.float32), copy=False)
    exponents = np.frexp(np.abs(wide).max(1, keepdims=True, initial=0))[1]
    multiples = np.ldexp(wide, np.maximum(_FEW_BITS - exponents, 0))
    return np.asarray((multiples == np.rint(multiples)).all(1))


def is_rounding_visible(value: Value) -> bool:
    """Whether the value is soon compared or rounded, which turns an error in its last digit into another answer."""
    seen, frontier = {value}, [value]
    for _ in range(_MAX_STEPS):
        readers = [reader for source in frontier for reader in source.users]
        if any(is_discontinuous(reader.op) for reader in readers):
            return True
        carriers = (
            node for node in readers if Trait.ELEMENTWISE in node.op.traits or isinstance(node.op, _KEEPS_EXACT)
        )
        results = dict.fromkeys(result for node in carriers for result in node.results)
        frontier = [result for result in results if result.dtype.is_float and result not in seen][:_MAX_VALUES]
        seen.update(frontier)
    return False


def is_discontinuous(op: Op) -> bool:
    # Quantisation is not: its steps are the precision that the model has chosen.
    return isinstance(op, _DISCONTINUOUS) or (isinstance(op, ops.Cast) and not op.dtype.is_float)
