"""Integer, hybrid, packed and sparse models against LiteRT."""

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema

import irc
from irc.ir import ops
from irc.runtime import run
from tests.support.tflite.cases import IMAGE, X, fusing, label, lstm_weights
from tests.support.tflite.files import (
    Op,
    T,
    assert_same,
    build,
    check,
    const,
    data,
    fed,
    litert,
    op,
    out,
    save,
    variable,
    weights,
)
from tests.support.tflite.quantized import CHANNELS, SPARSE, UNIT, integer_cases, sparse


@pytest.mark.parametrize(
    "graph",
    [graph for dtype in ("int8", "uint8", "int16") for graph in integer_cases(dtype)],
    ids=lambda graph: f"{label(graph)}-{graph.outputs[0].type}",
)
def test_an_integer_operator_is_within_a_step(graph, tmp_path):
    check(tmp_path, graph, steps=int(graph.outputs[0].scale is not None))


def test_weights_stay_values_and_a_bias_takes_the_scale_of_the_products(tmp_path):
    graph = next(integer_cases("int8"))
    model = build(graph)
    model.subgraphs[0].tensors[-1].quantization = None
    module, stated = irc.load(save(tmp_path, model)), check(tmp_path, graph, steps=1)
    (conv,) = (node for node in module.walk() if isinstance(node.op, ops.Conv))
    qvalues = [value.producer(ops.Dequantize).operands[0] for value in conv.operands]
    assert [(str(x.dtype), x.const is not None) for x in qvalues] == [("int8", False), ("int8", True), ("int32", True)]
    feeds = {"x0": graph.inputs[0].array}
    np.testing.assert_array_equal(run(module, feeds)["y0"], run(stated, feeds)["y0"])


def test_a_scale_of_zero_means_zeros_beside_values_and_nothing_elsewhere(tmp_path):
    x = data(5, dtype="int8").q(0.1, 3)
    check(tmp_path, op("CAST", x.q(0), to="float32"))
    check(tmp_path, op("MAXIMUM", x.q(0), const([7], "int8").q(0)))
    module = irc.load(save(tmp_path, op("ADD", x, const([0], "int8").q(0))))
    np.testing.assert_array_equal(run(module, {"x0": x.array})["y0"], x.array)


def on_a_grid(*shape):
    """Inputs that LiteRT's hybrid kernels quantise exactly, so that they compute what float ones do."""
    qvalues = data(*shape, dtype="int8").array
    qvalues[..., 0] = 127
    return fed(qvalues / 64)


def packed(qvalues, type_, scale, **fields):
    bits = int(type_[-1])
    parts = (qvalues.astype(np.uint8) & (2**bits - 1)).reshape(-1, 8 // bits) << np.arange(0, 8, bits)
    return T(parts.sum(1).astype(np.uint8), type_, True, scale, shape=qvalues.shape, fields=fields)


NIBBLES = np.random.default_rng(0).integers(-7, 8, (4, 64))


@pytest.mark.parametrize(
    "graph",
    [
        op("FULLY_CONNECTED", on_a_grid(2, 8), weights(4, 8, dtype="int8").q(0.01), weights(4)),
        op("FULLY_CONNECTED", on_a_grid(2, 8), weights(4, 8, dtype="int8").q(CHANNELS), weights(4)),
        op("FULLY_CONNECTED", on_a_grid(2, 64), packed(NIBBLES, "INT4", CHANNELS), weights(4)),
        op("CONV_2D", on_a_grid(1, 4, 4, 3), weights(4, 3, 3, 3, dtype="int8").q(0.01), weights(4), **UNIT),
        op("EMBEDDING_LOOKUP", fed([3, 0]), weights(4, 6, dtype="int8").q(CHANNELS), to="float32"),
        op("EMBEDDING_LOOKUP", fed([3, 0]), packed(NIBBLES, "INT4", CHANNELS), to="float32"),
        op("EMBEDDING_LOOKUP", fed([3, 0]), packed(NIBBLES % 4 - 2, "INT2", CHANNELS), to="float32"),
        op("DEQUANTIZE", packed(NIBBLES, "INT4", 0.5), to="float32"),
        op("CAST", T(np.array([0x3FC0, 0xC120], np.uint16), "BFLOAT16", True), to="float32"),
    ],
    ids=label,
)
def test_stored_weights(graph, tmp_path):
    check(tmp_path, graph)


def test_large_int4_weights_stay_packed(tmp_path):
    rows = 20
    qvalues = np.random.default_rng(0).integers(-8, 8, (rows, 64))
    graph = op(
        "FULLY_CONNECTED", on_a_grid(2, 64), packed(qvalues, "INT4", np.linspace(0.01, 0.02, rows)), weights(rows)
    )
    assert f"constant uint8[{rows}, 32]" in str(check(tmp_path, graph))


def test_weights_quantised_in_blocks(tmp_path):
    details = schema.BlockwiseQuantizationT(scales=3, zeroPoints=-1, blockSize=32)
    quantization = schema.QuantizationParametersT(detailsType=2, details=details)
    graph = op("EMBEDDING_LOOKUP", fed([3, 0]), packed(NIBBLES, "INT4", None, quantization=quantization), to="float32")
    graph.operators.append(Op("DEQUANTIZE", [weights(4, 2, dtype="float16")], [out()]))
    check(tmp_path, graph)


def test_float16_weights(tmp_path):
    graph = op("CONV_2D", IMAGE, widened := out(shape=(5, 3, 3, 4)), weights(5), **UNIT)
    graph.operators.insert(0, Op("DEQUANTIZE", [weights(5, 3, 3, 4, dtype="float16")], [widened]))
    check(tmp_path, graph)


def test_a_hybrid_lstm(tmp_path):
    """LiteRT rounds the inputs and states to 8 bits at each step, and irc does not."""
    parts = [
        x and (const(np.round(x.array * 127), "int8").q(1 / 127) if x.array.ndim == 2 else x) for x in lstm_weights()
    ]
    check(
        tmp_path,
        op("UNIDIRECTIONAL_SEQUENCE_LSTM", X, *parts, variable(2, 5), variable(2, 5), **fusing(4)),
        tolerance=0.02,
    )


def integer_lstm():
    x, hidden = data(2, 3, 4, dtype="int8").q(2**-6, 3), 2**-7
    parts = [
        x and const(np.round(x.array * 127), "int8").q(1 / 127)
        if index < 8
        else x and const(np.round(x.array * 127 * 64), "int32").q(2**-6 / 127)
        for index, x in enumerate(lstm_weights())
    ]
    states = variable(2, 5, dtype="int8").q(hidden, -1), variable(2, 5, dtype="int16").q(2**-11)
    graph = op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM", x, *parts, *states, *[None] * 4, to=out("int8").q(hidden, -1), **fusing(4)
    )
    graph.operators[0].intermediates = [out("int16").q(2**-12) for _ in range(4)] + [out("int8").q(hidden, -1)]
    return graph


def test_an_integer_lstm(tmp_path):
    """LiteRT reads its gates from tables, and rounds the hidden state at each step."""
    check(tmp_path, integer_lstm(), steps=2)


def test_an_integer_lstm_survives_the_optimiser_of_onnx_runtime(tmp_path):
    path, x = save(tmp_path, graph := integer_lstm()), graph.inputs[0].array
    session = onnxruntime.InferenceSession(irc.compile(path, "onnx", tmp_path / "m.onnx").out)
    assert_same(session.run(["y0"], {"x0": x})[0], litert(path)([x])[0], steps=2)


def test_an_integer_svdf_whose_state_saturates(tmp_path):
    x, features = data(2, 4, dtype="int8").q(0.05, 3), weights(6, 4, dtype="int8").q(0.01)
    times, bias = (
        const(np.round(weights(6, 3).array * 1000), "int16").q(0.001),
        const([10**6, -(10**7), 0], "int32").q(1),
    )
    state = variable(2, 18, dtype="int16").q(2**-13)
    check(
        tmp_path,
        op("SVDF", x, features, times, bias, state, to=out("int8").q(0.05, -128), rank=2, **fusing(1)),
        steps=1,
    )


@pytest.mark.parametrize("block", [(1, 1), (1, 4), (2, 1), (2, 4)])
def test_sparse_weights(block, tmp_path):
    graph = op("FULLY_CONNECTED", data(3, 8), dense := out(shape=(4, 8)), None)
    graph.operators.insert(0, Op("DENSIFY", [sparse(SPARSE, block)], [dense]))
    check(tmp_path, graph)


def test_sparse_weights_that_a_kernel_reads_itself(tmp_path):
    check(tmp_path, op("FULLY_CONNECTED", data(3, 8), sparse(SPARSE, (1, 4)), weights(4)))
