import numpy as np
import pytest

from irc.runtime import run
from tests.support.kernels import assert_close, normal
from tests.support.onnx.families import Fed, check_node, feeds_of, import_model, node_model


@pytest.mark.parametrize("length", [None, np.int64(4), Fed(np.int64(8))])
@pytest.mark.parametrize(
    ("parts", "options"),
    [(1, {}), (2, {}), (1, {"onesided": 1}), (2, {"inverse": 1})],
)
def test_dft(length, parts, options):
    signal = Fed(normal(2, 5, 6, parts), "nab")
    check_node("DFT", [signal, length], 17, **options)
    check_node("DFT", [signal, length], 20, **options)


@pytest.mark.parametrize("length", [None, np.int64(9)])
def test_inverse_of_a_real_dft(length):
    check_node("DFT", [Fed(normal(2, 5, 2), "na"), length], 20, inverse=1, onesided=1)


@pytest.mark.parametrize("length", [4, 12])
def test_inverse_of_a_real_dft_crops_or_pads_the_bins(length):
    # ONNX defines this by NumPy's irfft, from which ONNX Runtime departs.
    bins = normal(2, 5, 2)
    inputs = [Fed(bins, "na"), Fed(np.int64(length))]
    result = run(import_model(node_model("DFT", inputs, 20, inverse=1, onesided=1)), feeds_of(inputs))["y0"]
    assert_close(result[..., 0], np.fft.irfft(bins @ [1, 1j], length).astype(np.float32))


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
@pytest.mark.parametrize("frame", [[normal(8)], [None, np.int64(8)]])
def test_stft(parts, onesided, frame):
    module = check_node("STFT", [Fed(normal(1, 30, parts), "nt"), np.int64(3), *frame], 17, onesided=onesided)
    assert module.outputs["y0"].shape[2:] == (5 if onesided else 8, 2)


@pytest.mark.parametrize(("bands", "length"), [(40, 512), (80, 400), (8, 16)])
def test_mel_weight_matrix(bands, length):
    check_node("MelWeightMatrix", [bands, length, 16000, np.float32(20), np.float32(7600)], 17)
