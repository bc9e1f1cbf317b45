"""Writes the weights of a generated package: aligned raw arrays, and an index."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from irc.backends.numpy.schedule import Weight
from irc.ir.constant import compact

_ALIGNMENT = 64
_CHUNK_BYTES = 2**24


def write_weights(weights: Mapping[Weight, str], folder: Path) -> None:
    rows = []
    with (folder / "weights.bin").open("wb") as file:
        for weight, name in weights.items():
            array = weight.make()
            stored = compact(array) if array.size > 2**12 else array
            file.write(bytes(-file.tell() % _ALIGNMENT))
            entry = [file.tell(), array.dtype.name, stored.shape, array.shape]
            rows.append(f"  {json.dumps(name)}: {json.dumps(entry)}")
            # In pieces, so that a transposed view of a mapped file is never copied whole.
            pieces = min(len(stored), stored.nbytes // _CHUNK_BYTES) if stored.ndim else 0
            for piece in np.array_split(stored, pieces) if pieces > 1 else [stored]:
                file.write(np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data)
        size = file.tell()
    index = ",\n".join(rows)
    (folder / "weights.json").write_text(f'{{"bytes": {size}, "arrays": {{\n{index}\n}}}}\n', newline="\n")
