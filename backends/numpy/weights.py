"""Writes the weights of a generated package: aligned raw arrays, and an index."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from irc.backends.numpy.schedule import Weight
from irc.ir.constant import compact

_ALIGNMENT = 64
_CHUNK_BYTES = 2**24


def write_weights(weights: Mapping[Weight, str], folder: Path) -> int:
    """Returns the checksum that `open_weights` takes: the CRC-32 of the data, then of the index less its spacing."""
    rows, checksum = [], 0
    with (folder / "weights.bin").open("wb") as file:
        for weight, name in weights.items():
            array = weight.make()
            stored = compact(array) if array.size > 2**12 else array
            padding = bytes(-file.tell() % _ALIGNMENT)
            file.write(padding)
            checksum = zlib.crc32(padding, checksum)
            entry = [file.tell(), array.dtype.name, stored.shape, array.shape]
            rows.append(f"  {json.dumps(name)}: {json.dumps(entry)}")
            # In pieces, so that a transposed view of a mapped file is never copied whole.
            pieces = min(len(stored), stored.nbytes // _CHUNK_BYTES) if stored.ndim else 0
            for piece in np.array_split(stored, pieces) if pieces > 1 else [stored]:
                data = np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data
                file.write(data)
                checksum = zlib.crc32(data, checksum)
        size = file.tell()
    arrays = ",\n".join(rows)
    index = f'{{"bytes": {size}, "arrays": {{\n{arrays}\n}}}}\n'
    (folder / "weights.json").write_text(index, newline="\n")
    return zlib.crc32(b"".join(index.encode().split()), checksum)
