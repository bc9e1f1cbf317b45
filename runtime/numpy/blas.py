"""What NumPy's BLAS does in this process."""

from __future__ import annotations

import ctypes
import functools
import os
import sys

import numpy as np

AVX512_CORES = ("skylakex", "cooperlake", "sapphirerapids")


def openblas_core() -> str | None:
    """The processor whose kernels OpenBLAS has chosen, if that can be told."""
    # A symbol is also sought in the libraries that this one links to, except on Windows.
    extension = sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
    library = ctypes.CDLL(getattr(extension, "__file__", None))
    for name in (f"{prefix}openblas_get_corename{suffix}" for prefix in ("scipy_", "") for suffix in ("64_", "")):
        if function := getattr(library, name, None):
            function.restype = ctypes.c_char_p
            return function().decode()
    return os.environ.get("OPENBLAS_CORETYPE")


@functools.cache
def has_small_products() -> bool:
    """Whether small products run without packing. With any other kernel, tiles take twice as long as the whole.

    The processor does not decide it: OpenBLAS may be pinned to an older one, or be too old to know this one.
    """
    if core := openblas_core():
        return core.lower() in AVX512_CORES
    config = np.show_config("dicts")
    has_avx512 = {"AVX512_SKX", "X86_V4"}.intersection(config.get("SIMD Extensions", {}).get("found", ()))
    return bool(has_avx512) and "openblas" in config["Build Dependencies"]["blas"]["name"]


@functools.cache
def blas_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    return min(int(asked) or cores, cores) if asked.isdecimal() else cores
