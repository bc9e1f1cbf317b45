import os
import platform
import subprocess
import sys

import pytest
import threadpoolctl

from irc.runtime.numpy.blas import openblas_core

REPORT = "from irc.runtime.numpy import blas; print(blas.openblas_core(), blas.has_small_products())"
CORES = [info["architecture"] for info in threadpoolctl.threadpool_info() if info["internal_api"] == "openblas"]

pytestmark = pytest.mark.skipif(not CORES or sys.platform == "win32", reason="needs an OpenBLAS that can be asked")


def test_the_core_is_the_one_that_openblas_reports():
    assert openblas_core() in CORES


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 kernel")
def test_products_are_not_tiled_for_a_kernel_that_would_pack_each_tile():
    pinned = os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}
    assert subprocess.check_output([sys.executable, "-c", REPORT], env=pinned, text=True) == "Nehalem False\n"
