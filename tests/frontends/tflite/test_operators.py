"""Every operator against LiteRT, and the list of operators against its schema."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType

import irc
from irc.frontends.tflite import supported_ops
from irc.frontends.tflite.refusals import REFUSED
from irc.ir import UnsupportedError
from irc.runtime import run
from tests.support.tflite.cases import CASES, MEDIAPIPE, X, fusing, label
from tests.support.tflite.files import check, const, data, fed, litert, op, save, weights

BUILTINS = {name for name in vars(schema.BuiltinOperator) if name.isupper()}
RANDOM = [
    op("RANDOM_UNIFORM", const([50, 100]), to="float32", seed=1, seed2=2),
    op("RANDOM_STANDARD_NORMAL", const([50, 100]), to="float32", seed=1, seed2=2),
    op("MULTINOMIAL", fed([[0.0, 2.0]]), const(5000), to="int32", table="RandomOptions", seed=1, seed2=2),
]
# These have tests of their own in test_programs.py and test_quantization.py.
ELSEWHERE = "ASSIGN_VARIABLE CALL_ONCE DENSIFY IF QUANTIZE READ_VARIABLE STABLEHLO_COMPOSITE VAR_HANDLE WHILE"


@pytest.mark.parametrize("graph", CASES, ids=label)
def test_an_operator_computes_as_on_litert(graph, tmp_path):
    check(tmp_path, graph)


@pytest.mark.parametrize("graph", MEDIAPIPE, ids=label)
def test_an_operator_of_mediapipe_computes_as_on_xnnpack(graph, tmp_path):
    check(tmp_path, graph, kernels=OpResolverType.AUTO)


@pytest.mark.parametrize("graph", RANDOM, ids=label)
def test_random_numbers_have_the_distribution_of_litert(graph, tmp_path):
    path, arrays = save(tmp_path, graph), [x.array for x in graph.inputs]
    module = irc.load(path)
    got, (want,) = run(module, dict(zip(module.input_names, arrays, strict=True)))["y0"], litert(path)(arrays)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose([got.mean(), got.std()], [want.mean(), want.std()], atol=0.12)


def test_every_builtin_operator_is_tested_or_refused():
    assert BUILTINS - supported_ops() == set(REFUSED)
    assert supported_ops() == {*map(label, (*CASES, *MEDIAPIPE, *RANDOM)), *ELSEWHERE.split()}


@pytest.mark.parametrize("name", sorted(REFUSED.keys() - {"CUSTOM"}))
def test_a_refused_operator_is_named_with_its_reason(name, tmp_path):
    with pytest.raises(UnsupportedError) as refusal:
        irc.load(save(tmp_path, op(name, X)))
    assert f"{name} (1 node, 'y0'): {REFUSED[name]}" in str(refusal.value)


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (op("FlexErf", X), "FlexErf .* op of TensorFlow itself"),
        (op("Mine", X), "Mine .* a custom operator"),
        (op("ADD", X, X, **fusing(4)), "a fused TANH"),
        (op("SUM", X, fed([1])), "the axes must be known"),
        (op("CAST", X, to="string"), "string tensors"),
        (op("FULLY_CONNECTED", X, weights(2, 4), weightsFormat=1), "shuffled weights"),
        (op("LSTM", X, X, X, X, X, kernelType=1), "the basic kernel"),
        (op("NON_MAX_SUPPRESSION_V5", data(3, 4), data(3), const(2), *[const(0.5)] * 3), "soft suppression"),
    ],
)
def test_a_refused_form_is_named(graph, reason, tmp_path):
    graph.inputs = list(dict.fromkeys(graph.inputs))
    with pytest.raises(UnsupportedError, match=reason):
        irc.load(save(tmp_path, graph))
