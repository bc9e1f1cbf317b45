"""ONNX's own node cases, on generated code. Each must pass, or be listed here."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import irc
from irc import onnx_backend

# The names of the refused cases, with words that the refusal must hold.
REFUSED = {
    r"(string_|strnormalizer|regex_full_match|equal_string|ai_onnx_ml_label_encoder).*": "the IR has no strings",
    r"ai_onnx_ml_(binarizer|array_feature_extractor|tree_ensemble.*)": "ai.onnx.ml",
    r"image_decoder.*": "ImageDecoder",
    r"dequantizepacked.*": "DequantizePacked",
    r"training_dropout(_default)?(_mask)?": "training mode",
    r"if_opt|optional_has_element_empty_optional_input": "no empty optional values",
    r"loop13_seq|loop16_seq_none": "must have one rank",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "ONNX and ONNX Runtime disagree",
}
# These expect one particular draw of NumPy's generator.
RANDOM = r"bernoulli.*"
# This expects NumPy's float16 rounding after every step. irc, like ONNX Runtime, is off by one unit in two elements.
ROUNDED = r"attention_4d_causal_fp16_expanded"

# These expect the noise of NumPy's float32 FFT where the result is 0. The same transform in float64 stands in.
NOISY = r"dft_inverse(_opset19)?"


def as_array(data):
    return onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def run_case(case, name, target):
    prepared = onnx_backend.prepare(case.model, target=target)
    for inputs, outputs in case.data_sets:
        actual, expected = prepared.run(list(inputs)), list(map(as_array, outputs))
        if re.fullmatch(NOISY, name) and target == "c":
            exact = np.fft.ifft(inputs[0].astype(np.float64).view(np.complex128), axis=1)
            expected = [np.ascontiguousarray(exact).view(np.float64).astype(np.float32)]
        if re.fullmatch(RANDOM, name):
            assert (actual[0].dtype, actual[0].shape) == (expected[0].dtype, expected[0].shape)
            assert set(actual[0].flat) <= {0, 1}
        elif re.fullmatch(ROUNDED, name):
            np.testing.assert_array_max_ulp(actual[0], expected[0], 2)
        else:
            Runner.assert_similar_outputs(expected, actual, case.rtol, case.atol)


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # the cases overflow on purpose as they are generated
    CASES = {case.name.removeprefix("test_"): case for case in load_model_tests(kind="node")}
assert len(CASES) > 1000

each_case = pytest.mark.parametrize("name", CASES)


def check_case(name, target, refused):
    if reason := next((reason for pattern, reason in refused.items() if re.fullmatch(pattern, name)), None):
        with pytest.raises(irc.Error, match=re.escape(reason)):
            run_case(CASES[name], name, target)
    else:
        run_case(CASES[name], name, target)
