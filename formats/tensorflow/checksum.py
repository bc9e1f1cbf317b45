"""The checksums in checkpoints."""

from __future__ import annotations

import google_crc32c

# The library takes only `bytes`, so mapped data is copied in pieces that stay in the processor's cache.
_PIECE_BYTES = 2**18


def masked_crc(data: memoryview) -> int:
    """The CRC-32C of the data, rotated and offset as LevelDB stores it."""
    crc: int = 0
    for start in range(0, len(data), _PIECE_BYTES):
        crc = google_crc32c.extend(crc, bytes(data[start : start + _PIECE_BYTES]))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
