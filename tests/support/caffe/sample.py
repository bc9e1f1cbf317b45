"""Writes a Caffe model for .ci/wheel-check into the folder given, with an input and OpenCV's output for it."""

import os
import sys
from pathlib import Path

import numpy as np

from tests.support.caffe import nets
from tests.support.small_models import write_caffe

if __name__ == "__main__":
    os.chdir(sys.argv[1])
    path, data = Path(write_caffe()), nets.noise(1, 2, 4, 4)
    (out,) = nets.run_opencv(path, {"data": data})
    np.savez("net.npz", data=data, out=out)
