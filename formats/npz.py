"""NumPy's archives of named arrays."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


def write_arrays(arrays: Mapping[str, Any], path: Path, comment: bytes = b"") -> None:
    """As `numpy.savez` would, had it no names of its own. A sequence's tensors are `name/0` and so on."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = comment
        for name, data in arrays.items():
            parts = {f"{name}/{i}": item for i, item in enumerate(data)} if isinstance(data, list) else {name: data}
            for key, array in parts.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
