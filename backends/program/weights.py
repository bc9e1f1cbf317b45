"""The arrays behind weights, and the file that holds them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from irc.backends.program.views import Buffer, Recipe, View
from irc.ir import Array, Value, ops
from irc.ir.constant import compact, is_huge_broadcast

# A cache line, and the widest vector.
ALIGNMENT = 64
UNPACKING = (ops.Unpack, ops.Cast, ops.Dequantize, ops.Transpose, ops.Reshape, ops.Squeeze, ops.Unsqueeze)
"""The ops that stand between a weight and the smaller form in which a model stores it."""

# Enough for the chains that compression and frontends build. The bound keeps the search linear.
_MAX_UNPACKING_DEPTH = 6
# Strided weights are copied out in pieces, which bounds the memory that writing takes.
_CHUNK_BYTES = 2**24
# Up to this size a weight is stored with its repeats, since kernels are faster on dense arrays.
_MAX_DENSE_ELEMENTS = 2**12


def is_weight(value: Value, depth: int = _MAX_UNPACKING_DEPTH) -> bool:
    """Whether the value is an array that may be rearranged ahead of the run."""
    if value.const is not None:
        return not is_huge_broadcast(value.const)
    node = value.producer(*UNPACKING)
    if not node or not depth or value.static_shape is None:
        return False
    return all(is_weight(operand, depth - 1) for operand in node.operands)


def is_filled_weight(value: Value) -> bool:
    return is_weight(value) and all(value.static_shape or ())


def is_made_at_load(buffer: Buffer) -> bool:
    return isinstance(buffer.source, Recipe) and buffer.source.at_load


def array_of(buffer: Buffer) -> Array:
    """What a weight holds. It is made anew each time, so that rearranged copies never pile up."""
    recipe = buffer.source
    if not isinstance(recipe, Recipe):
        return np.asarray(recipe)

    def resolve(argument: Any) -> Any:
        return array_of(argument.buffer) if isinstance(argument, View) else argument

    with np.errstate(all="ignore"):
        return np.asarray(recipe.function(*map(resolve, recipe.arguments), **recipe.keywords))


def has_subnormals(array: Array) -> bool:
    smallest = np.finfo(array.dtype).tiny
    chunks = np.nditer(compact(array), ["external_loop", "buffered", "zerosize_ok"], buffersize=2**16)
    return any(((np.abs(chunk) < smallest) & np.not_equal(chunk, 0)).any() for chunk in chunks)


def flush_subnormals(array: Array) -> Array:
    stored = compact(array)
    return np.broadcast_to(
        np.where(np.abs(stored) < np.finfo(array.dtype).tiny, array.dtype.type(0), stored), array.shape
    )


def stored_form(array: Array) -> Array:
    """The array without its repeats, where those are many."""
    return compact(array) if array.size > _MAX_DENSE_ELEMENTS else array


def aligned_chunks(arrays: Iterable[Array]) -> Iterator[memoryview]:
    """The bytes of the arrays, each padded to the alignment. No transposed view of a mapped file is copied whole."""
    for array in arrays:
        pieces = min(len(array), array.nbytes // _CHUNK_BYTES) if array.ndim else 0
        for piece in np.array_split(array, pieces) if pieces > 1 else [array]:
            yield np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data
        yield memoryview(bytes(-array.nbytes % ALIGNMENT))
