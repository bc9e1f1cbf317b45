"""Functions of square matrices."""

from __future__ import annotations

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, widen
from irc.runtime.registry import kernel


@kernel(ops.Det)
def det(x: Array) -> Array:
    return np.asarray(np.linalg.det(widen(x)), x.dtype)
