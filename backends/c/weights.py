"""The weights of a C library: one blob, which is mapped from a file or compiled in."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import attrs
import numpy as np

from irc.backends.program.views import Buffer
from irc.backends.program.weights import ALIGNMENT, aligned_chunks, array_of

# Weights are turned into text a block at a time, which bounds the memory that this takes.
_BLOCK_BYTES = 2**20
_BYTES_PER_LINE = 1024  # compilers read long string literals far faster than lists of numbers


@attrs.define
class Blob:
    offsets: dict[Buffer, int] = attrs.Factory(dict)
    size: int = 0

    def address(self, buffer: Buffer) -> str:
        if buffer not in self.offsets:
            self.offsets[buffer], count = self.size, buffer.static_bytes or 0
            self.size += count + -count % ALIGNMENT
        return f"WEIGHT({self.offsets[buffer]})"

    def write(self, path: Path) -> list[str]:
        """Returns the members of C's `Library` that `irc_check_weights` holds the bytes against."""
        with path.open("wb") as file:
            file.writelines(aligned_chunks(map(array_of, self.offsets)))
            assert file.tell() == self.size
        total = total_of_totals = 0
        for block in _blocks(path):
            totals = np.frombuffer(block, "<u4").cumsum(dtype=np.uint64)
            total_of_totals += len(totals) * total + int(totals.sum(dtype=np.uint64))
            total += int(totals[-1])
        checksum = f"{{{total % 2**64:#x}u, {total_of_totals % 2**64:#x}u}}"
        return [f".weight_bytes = {self.size}", f".weight_checksum = {checksum}"]


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def embed(blob: Path, source: Path) -> None:
    """Write a C file that holds the blob's bytes."""
    escapes = np.array([f"\\{byte:03o}" for byte in range(256)], "S4")
    with source.open("wb") as file:
        file.write(b'/* The weights. */\n#include "context.h"\n\n')
        file.write(b'_Alignas(IRC_ALIGNMENT) const unsigned char IRC_NAME(weights)[] = ""')
        for block in _blocks(blob):
            text = escapes[np.frombuffer(block, np.uint8)].tobytes()
            file.writelines(
                b'\n"%s"' % text[at : at + 4 * _BYTES_PER_LINE] for at in range(0, len(text), 4 * _BYTES_PER_LINE)
            )
        file.write(b";\n")
