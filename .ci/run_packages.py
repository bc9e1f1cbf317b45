"""Runs the packages that .ci/wheel-check has compiled, from the folder that holds them."""

import digits_numpy
import model_numpy
import net_numpy
import numpy as np
from handwriting import sample

images, digits = sample(200, seed=2)
for package in (model_numpy, digits_numpy):
    guesses = package.run({"image": images})["probabilities"].argmax(1)
    assert (guesses == digits).mean() > 0.97, package.__name__

caffe = np.load("net.npz")
np.testing.assert_allclose(net_numpy.run({"data": caffe["data"]})["out"], caffe["out"], atol=1e-5)
print(f"the packages from TensorFlow, ONNX and Caffe run on NumPy {np.__version__}")
