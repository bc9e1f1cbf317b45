"""Reads the sorted key-value tables, in LevelDB's layout, that checkpoints are made of."""

from __future__ import annotations

from collections.abc import Iterator

from irc.formats.tensorflow.checksum import masked_crc
from irc.formats.wire import read_varint

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48


def read_table(data: memoryview) -> dict[bytes, memoryview]:
    """Every entry. Raises ValueError if the table is malformed."""
    if len(data) < _FOOTER_BYTES or data[-len(_MAGIC) :] != _MAGIC:
        raise ValueError("its end is missing")
    footer = data[-_FOOTER_BYTES:]
    # The footer locates a block of metadata, then the block that locates all others.
    position = read_varint(footer, read_varint(footer, 0)[1])[1]
    index = _entries(_block(data, footer[position:]))
    return {key: value for _, handle in index for key, value in _entries(_block(data, handle))}


def _block(data: memoryview, handle: memoryview) -> memoryview:
    offset, position = read_varint(handle, 0)
    end = offset + read_varint(handle, position)[0]
    if end >= len(data):
        raise ValueError("a block lies past its end")
    # A byte that names the compression follows the block, and then the checksum of both.
    if masked_crc(data[offset : end + 1]) != int.from_bytes(data[end + 1 : end + 5], "little"):
        raise ValueError("a block does not match its checksum; fetch or save it again")
    if data[end]:
        raise ValueError("a block is compressed")
    return data[offset:end]


def _entries(block: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    restart_points = int.from_bytes(block[-4:], "little")
    key, position = b"", 0
    while position < len(block) - 4 * (restart_points + 1):
        shared, position = read_varint(block, position)
        unshared, position = read_varint(block, position)
        length, position = read_varint(block, position)
        key = key[:shared] + block[position : position + unshared]
        position += unshared + length
        yield key, block[position - length : position]
