"""The table of Caffe lowerings, and the layer that each is given.

A lowering is `lower(b, layer, *bottoms)`. It returns the layer's top, or a sequence of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs

from irc.formats.caffe import UnknownFields
from irc.frontends.lowering import Lowerings
from irc.ir import Array, Dim, InferenceError, Value
from irc.ir.checks import require

Lowering: TypeAlias = Callable[..., Value | Sequence[Value]]

LOWERINGS: Lowerings[Lowering] = Lowerings()


@attrs.frozen
class Layer:
    """One layer of the prototxt, with its weights."""

    spec: Any
    """The `LayerParameter` message, with Caffe's field names and defaults."""
    _unknown: UnknownFields
    _read_blobs: Callable[[], list[Array]]

    def take(self, path: str) -> list[str]:
        """The values of a field that irc's schema lacks, such as `my_param.factor`, as text.

        The layer is refused if it has such a field that its lowering does not take.
        """
        return self._unknown.pop(path, [])

    def weights(self, *shapes: Sequence[Dim | None]) -> list[Array]:
        """All the layer's blobs, which must have these shapes. A size of None, or a dynamic one, fits any."""
        blobs = self._read_blobs() if shapes else []
        require(len(blobs) == len(shapes), f"needs {len(shapes)} blobs of weights, but {len(blobs)} are stored")
        return [_fitted(blob, shape) for blob, shape in zip(blobs, shapes, strict=True)]


def _fitted(blob: Array, shape: Sequence[Dim | None]) -> Array:
    wanted = [size if isinstance(size, int) else -1 for size in shape]
    # Legacy files lead every shape with ones up to rank 4. Converters also trail vectors and matrices with them.
    stored = [1] * (len(wanted) - blob.ndim) + list(blob.shape)
    for start in range(len(stored) - len(wanted) + 1):
        stop = start + len(wanted)
        if (
            all(size == 1 for size in stored[:start] + stored[stop:])
            and all(want in (size, -1) for want, size in zip(wanted, stored[start:stop], strict=True))
            and (len(wanted) <= 2 or stop == len(stored))
        ):
            return blob.reshape(stored[start:stop])
    raise InferenceError(
        f"needs weights of shape {list(shape)}, but those stored have shape {list(blob.shape)}; "
        "check that the caffemodel and the input's size belong to this prototxt"
    )
