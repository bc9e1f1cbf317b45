"""Functions of square matrices."""

from __future__ import annotations

import numpy as np

from irc.runtime.kernels.common import Array, widen


def det(x: Array) -> Array:
    return np.asarray(np.linalg.det(widen(x)), x.dtype)
