"""Writes the weights of a generated package: aligned raw arrays, and an index."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from pathlib import Path

from irc.backends.program.views import Buffer
from irc.backends.program.weights import aligned_chunks, array_of, stored_form


def write_weights(weights: Iterable[Buffer], folder: Path) -> int:
    """Returns the checksum that `open_weights` takes: the CRC-32 of the data, then of the index less its spacing."""
    rows, checksum = [], 0
    with (folder / "weights.bin").open("wb") as file:
        for weight in weights:
            array = array_of(weight)
            stored = stored_form(array)
            entry = [file.tell(), array.dtype.name, stored.shape, array.shape]
            rows.append(f"  {json.dumps(weight.name)}: {json.dumps(entry)}")
            for chunk in aligned_chunks([stored]):
                file.write(chunk)
                checksum = zlib.crc32(chunk, checksum)
        size = file.tell()
    arrays = ",\n".join(rows)
    index = f'{{"bytes": {size}, "arrays": {{\n{arrays}\n}}}}\n'
    (folder / "weights.json").write_text(index, newline="\n")
    return zlib.crc32(b"".join(index.encode().split()), checksum)
