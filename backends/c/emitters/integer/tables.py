"""Finds quantised values that depend on just one other, such as an activation's. A table gives them exactly."""

from __future__ import annotations

import attrs
import numpy as np

from irc.ir import Array, DType, Trait, Value, ops
from irc.runtime.interpreter import evaluate

# Enough for an activation that is spelled in several quantised ops, each with its pair of conversions.
_MAX_DEPTH = 16


@attrs.frozen
class Table:
    """An entry for each of the 256 quantised values of `source`. Without a source, it is a single constant."""

    source: Value | None
    entries: Array


def table_of(qvalues: Value) -> Table | None:
    with np.errstate(all="ignore"):
        table = _trace(qvalues, _MAX_DEPTH, {})
    return table if table and table.source and table.source.rank == qvalues.rank else None


def _trace(value: Value, depth: int, seen: dict[Value, Table | None]) -> Table | None:
    if value not in seen:
        seen[value] = _compute(value, depth, seen)
    return seen[value]


def _compute(value: Value, depth: int, seen: dict[Value, Table | None]) -> Table | None:
    if value.const is not None:
        return Table(None, value.const.reshape(())) if value.const.size == 1 else None
    node = value.node
    if not node or not depth or len(node.results) != 1:
        return None
    is_conversion = isinstance(node.op, ops.Quantization) and not node.op.block
    if not is_conversion and Trait.ELEMENTWISE not in node.op.traits:
        return None
    operands: list[Table] = []
    for operand in node.operands:
        table = _trace(operand, depth - 1, seen)
        if not table and isinstance(node.op, ops.Dequantize) and not operands and operand.dtype == DType.UINT8:
            table = Table(operand, np.arange(256, dtype=np.uint8))
        if not table or (is_conversion and operands and table.source):
            return None
        operands.append(table)
    sources = {table.source for table in operands if table.source}
    if len(sources) > 1:
        return None
    (entries,) = evaluate(node.op, [table.entries for table in operands])
    return Table(next(iter(sources), None), np.asarray(entries))
