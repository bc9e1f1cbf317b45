"""What LiteRT's kernels have in common."""

from __future__ import annotations

from irc.backends.emitters import dtypes

FLOAT = dtypes("float32")
NARROW_NUMBERS = dtypes("float32 int32")
NUMBERS = dtypes("float32 int32 int64")
NUMBERS_AND_BOOL = dtypes("float32 int32 int64 bool")
QUANTIZED = dtypes("int8 uint8")
MOVABLE = dtypes("float32 int32 int64 int16 int8 uint8 bool")

DELEGATED_RANK = 6
"""XNNPACK takes on some operators with more axes too, and then fails to load the file."""
