"""Weights in the order that the matrix product reads them; product.h describes it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from irc.runtime.native.library import NATIVE
from irc.runtime.native.operands import readable
from irc.runtime.numpy.arena import aligned_bytes
from irc.runtime.reference.common import Array
from irc.runtime.reference.quantization import centre_codes


class Panels(NamedTuple):
    data: Array
    shape: tuple[int, ...]
    """Of the matrices before they were packed."""


def panel_views(packed: Array, lanes: int) -> Iterator[tuple[slice, Array]]:
    """The columns of each panel, and its place in the contiguous `[..., rows, padded columns]`."""
    *stack, rows, columns = packed.shape
    flat, width = packed.reshape(*stack, rows * columns), lanes * (4 if lanes == 16 else 2)
    for start in range(0, columns, width):
        stop = min(start + width, columns)
        yield slice(start, stop), flat[..., start * rows : stop * rows].reshape(*stack, rows, stop - start)


def pack_panels(matrices: Array, lanes: int) -> Array:
    """Matrices with 4-byte elements, for vectors of `lanes` elements."""
    padded = np.pad(matrices, [(0, 0)] * (matrices.ndim - 1) + [(0, -matrices.shape[-1] % lanes)])
    packed: Array = np.ndarray(padded.shape, padded.dtype, aligned_bytes(padded.nbytes))
    for columns, panel in panel_views(packed, lanes):
        panel[...] = padded[..., columns]
    return packed


def open_panels(packed: Array, columns: int) -> Panels | Array:
    """Packed matrices as the wrappers take them or, without a library, as their twins do."""
    packed = np.ascontiguousarray(readable(packed))
    if packed.shape[-1] != columns + -columns % NATIVE.lanes:
        raise ValueError("the weights were packed for another library; compile the model again")
    if NATIVE.library:
        return Panels(packed, (*packed.shape[:-1], columns))
    whole = np.concatenate([panel for _, panel in panel_views(packed, NATIVE.lanes)], -1)
    return np.ascontiguousarray(whole[..., :columns])


def open_code_panels(codes: Array, zero_point: Array | None = None) -> Panels | Array:
    """8-bit weights less their zero point, as int16, with each two rows interleaved."""
    centred = centre_codes(codes, zero_point)
    if not NATIVE.library:
        return centred
    even = np.pad(centred.astype(np.int16), [(0, len(codes) % 2), (0, 0)])
    pairs = np.ascontiguousarray(np.stack([even[0::2], even[1::2]], -1)).view(np.int32)[..., 0]
    return Panels(pack_panels(pairs, NATIVE.lanes), codes.shape)
