"""What a caller asks of calibration."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import attrs

from irc.ir import OptionError


@attrs.frozen(eq=False)
class Request:
    samples: Any
    """A .npy or .npz file, what such a file holds, or an iterable of feeds."""
    keep_float: tuple[str, ...] = ()
    min_fidelity: float | None = None
    integer_io: bool = False
    progress: Callable[[str], None] = lambda _: None

    def __attrs_post_init__(self) -> None:
        if self.samples is None:
            raise OptionError("--quantize needs samples of real inputs; give them with --calibrate FILE")
        if self.integer_io and self.keep_float:
            raise OptionError("--integer-io lets no layer stay in float, so it excludes --keep-float")
        if self.min_fidelity is not None and not math.isfinite(self.min_fidelity):
            raise OptionError("--min-fidelity must be a number of decibels")
