"""Sequence kernels. A sequence is a list that is never changed in place."""

from __future__ import annotations

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array
from irc.runtime.reference.shape import split
from irc.runtime.registry import kernel


@kernel(ops.SequenceEmpty)
def sequence_empty(*, dtype: str) -> list[Array]:
    return []


@kernel(ops.SequenceOf)
def sequence_of(*elements: Array) -> list[Array]:
    return list(elements)


@kernel(ops.SequenceLength)
def sequence_length(sequence: list[Array]) -> Array:
    return np.array(len(sequence), np.int64)


@kernel(ops.SequenceAt)
def sequence_at(sequence: list[Array], position: Array) -> Array:
    return sequence[int(position)]


@kernel(ops.SequenceInsert)
def sequence_insert(sequence: list[Array], element: Array, position: Array | None = None) -> list[Array]:
    index = len(sequence) if position is None else int(position)
    if abs(index) > len(sequence):
        raise IndexError(f"cannot insert at {index} in a sequence of {len(sequence)}")
    result = sequence.copy()
    result.insert(index, element)
    return result


@kernel(ops.SequenceErase)
def sequence_erase(sequence: list[Array], position: Array) -> list[Array]:
    result = sequence.copy()
    del result[int(position)]
    return result


@kernel(ops.SequenceSplit)
def sequence_split(x: Array, sizes: Array | None = None, *, axis: int) -> list[Array]:
    return list(np.moveaxis(x, axis, 0) if sizes is None else split(x, sizes, axis=axis))


@kernel(ops.SequenceConcat)
def sequence_concat(sequence: list[Array], *, axis: int, stack: bool) -> Array:
    return np.stack(sequence, axis) if stack else np.concatenate(sequence, axis)
