"""Keeps weights in the order that suits this machine, for as long as the process lives."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from irc.runtime.numpy.arena import Arena, aligned_bytes
from irc.runtime.numpy.blocks import as_runs
from irc.runtime.reference.common import Array

# Packed weights are a private copy beside the mapped ones, so this bounds the memory that is traded for speed.
MAX_PACKED_BYTES = 2**29
# NumPy asks for huge pages for an allocation this large, and they are far cheaper to touch for the first time.
PACKING_CHUNK = 2**25
PACKED: dict[Hashable, Any] = {}
PACKING = SimpleNamespace(lock=threading.Lock(), used_bytes=0, spare=np.empty(0, np.uint8))

Packed = TypeVar("Packed")


def packed(arena: Arena, pack: Callable[..., Packed], weights: Array, *others: Array | None) -> Packed | None:
    """`pack(weights, *others)`, computed once. None unless all are the model's constants, and there is room."""
    if not all(id(array) in arena.weights for array in (weights, *others) if array is not None):
        return None
    key = (pack, id(weights), *map(id, others))
    with PACKING.lock:
        if key not in PACKED and PACKING.used_bytes + weights.nbytes <= MAX_PACKED_BYTES:
            PACKED[key] = pack(weights, *others)
            PACKING.used_bytes += weights.nbytes
    return PACKED.get(key)


def persistent_copy(source: Array) -> Array:
    """For a `pack` function: a contiguous copy, aligned to a cache line, of an array whose rows are contiguous."""
    needed = source.nbytes + -source.nbytes % 64
    if PACKING.spare.size < needed:
        PACKING.spare = aligned_bytes(max(needed, PACKING_CHUNK))
    copy: Array = np.ndarray(source.shape, source.dtype, PACKING.spare)
    PACKING.spare = PACKING.spare[needed:]
    as_runs(copy)[...] = as_runs(source)
    return copy
