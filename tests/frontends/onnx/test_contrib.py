"""ONNX Runtime's own ops: lowered for the other targets, and untouched in ONNX."""

import numpy as np
import onnx
import pytest

import irc
from irc.ir import UnsupportedError
from tests.frontends.onnx.models import assert_same, floats, onnx_runtime, save


def codes(*shape, dtype=np.uint8):
    """Of seven bits, since ONNX Runtime's products saturate on some processors."""
    return np.random.default_rng(shape).integers(0, 100, shape).astype(dtype)


def model_of(op, inputs, outputs=("y",), domain="com.microsoft", **attributes):
    """The first input is fed, with its first size dynamic. The others are initializers. No output has a type."""
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    dtype = onnx.helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, names, outputs, domain=domain, **attributes)],
        "g",
        [onnx.helper.make_tensor_value_info("x0", dtype, ["n", *inputs[0].shape[1:]] if inputs[0].ndim else [])],
        [onnx.ValueInfoProto(name=name) for name in outputs if name],
        [
            onnx.numpy_helper.from_array(np.asarray(x), name)
            for name, x in zip(names[1:], inputs[1:], strict=True)
            if name
        ],
    )
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


def case(op, *inputs, **options):
    return pytest.param(op, inputs, options, id=op)


X, ROW, IMAGE = floats(2, 3, 8), floats(8), codes(2, 3, 4, 4)
SCALE, ZERO, SCALES = np.float32(0.0371), np.uint8(40), abs(floats(8)) / 300
RESULT = np.float32(0.0613), np.uint8(7)
MASK = np.int32([[1, 1, 1], [1, 1, 0]])
QKV = floats(8, 24) / 3, floats(24)
ANGLES, CACHED = (floats(9, 2), floats(9, 2)[::-1]), ("y", "keys", "values")
TABLES = floats(100, 8), floats(5, 8), floats(2, 8), ROW, -ROW


def lstm(directions, lengths, **options):
    weights = codes(directions, 8, 16, dtype=np.int8) - 50, codes(directions, 4, 16, dtype=np.int8) - 50
    parameters = [np.full(directions, 0.01, np.float32), np.zeros(directions, np.int8)] * 2
    inputs = X, *weights, floats(directions, 32), lengths, floats(directions, 3, 4), None, None, *parameters
    return case("DynamicQuantizeLSTM", *inputs, outputs=("y", "h", "c"), hidden_size=4, **options)


def grouped(batch, length, past, ends, **options):
    new, cache = floats(batch, length, 32), floats(batch, 2, past, 16)
    tables = (floats(9, 8), floats(9, 8)[::-1]) if options.get("do_rotary") else ()
    inputs = floats(batch, length, 64), new, -new, cache, cache / 2, np.int32(ends), np.int32(past + length), *tables
    return case("GroupQueryAttention", *inputs, outputs=CACHED, num_heads=4, kv_num_heads=2, **options)


CASES = [
    case("Gelu", X),
    case("BiasGelu", X, ROW),
    case("FastGelu", X, ROW),
    case("QuickGelu", X, alpha=1.5),
    case("FusedMatMul", X, floats(5, 8), transB=1, alpha=0.5),
    case("FusedMatMul", X, floats(3, 2, 4), transA=1, transBatchA=1),
    case("FusedGemm", X[0], floats(8, 8), ROW, activation="LeakyRelu", activation_alpha=0.3),
    case(
        "FusedConv",
        floats(2, 3, 5, 5),
        floats(8, 3, 2, 2),
        ROW,
        floats(2, 8, 4, 4),
        activation="Clip",
        activation_params=[0.0, 2.0],
    ),
    case("SkipLayerNormalization", X, X[::-1], ROW, -ROW, ROW, outputs=("y", "", "", "sum")),
    case("SkipSimplifiedLayerNormalization", X, X[::-1], ROW, -ROW, epsilon=0.1),
    case("SimplifiedLayerNormalization", X, ROW, domain=""),
    case("EmbedLayerNormalization", codes(2, 3, dtype=np.int32), MASK, *TABLES, MASK, outputs=("y", "lengths", "sum")),
    case("Attention", X, *QKV, MASK, num_heads=2),
    case("Attention", X, *QKV, np.int32([2, 3]), None, floats(2, 2, 3, 3), num_heads=2, qkv_hidden_sizes=[6, 6, 12]),
    case("QuantizeLinear", X, SCALE, ZERO),
    case("DequantizeLinear", IMAGE, SCALE, ZERO),
    case("QLinearAdd", IMAGE, SCALE, ZERO, codes(4), SCALE * 2, ZERO, *RESULT),
    case("QLinearMul", IMAGE, SCALE, ZERO, codes(4), SCALE, ZERO, *RESULT),
    case("QLinearSigmoid", IMAGE, SCALE, ZERO, *RESULT),
    case("QLinearLeakyRelu", IMAGE, SCALE, ZERO, *RESULT, alpha=0.2),
    case("QLinearGlobalAveragePool", IMAGE, SCALE, ZERO, *RESULT),
    case("QLinearAveragePool", IMAGE, SCALE, ZERO, *RESULT, kernel_shape=[2, 2]),
    case("QLinearSoftmax", IMAGE, SCALE, ZERO, np.float32(1 / 256), np.uint8(0), opset=13, axis=1),
    case("QLinearSoftmax", IMAGE, SCALE, ZERO, np.float32(1 / 256), np.uint8(0), opset=11),
    case("QLinearSoftmax", IMAGE, SCALE, ZERO, np.float32(1 / 256), np.uint8(0), opset=11, axis=2),
    case("QLinearConcat", np.array(SCALE), ZERO, IMAGE, *RESULT, IMAGE, SCALE, ZERO, axis=1),
    case(
        "QGemm",
        codes(2, 5),
        SCALE,
        ZERO,
        codes(8, 5),
        SCALES,
        np.full(8, 9, np.uint8),
        codes(8, dtype=np.int32),
        *RESULT,
        transB=1,
    ),
    case("MatMulIntegerToFloat", IMAGE, codes(4, 8), SCALE, SCALES, ZERO, codes(8), ROW),
    case("DynamicQuantizeMatMul", X, codes(8, 8), SCALES, codes(8), ROW),
    case("MatMulNBits", floats(2, 40), codes(8, 3, 8) * 2, floats(24), K=40, N=8, bits=4, block_size=16),
    case("MatMulNBits", floats(2, 40), codes(8, 3, 8) * 2, floats(24), codes(16), K=40, N=8, bits=4, block_size=16),
    case("RotaryEmbedding", X, np.int64([2]), *ANGLES),
    case(
        "RotaryEmbedding",
        floats(2, 2, 3, 8),
        MASK.astype(np.int64),
        *ANGLES,
        interleaved=1,
        rotary_embedding_dim=4,
        num_heads=2,
    ),
    case("MultiHeadAttention", X, floats(2, 3, 8)[::-1], -X, floats(24), MASK, num_heads=2),
    case(
        "MultiHeadAttention",
        X,
        X[::-1],
        -X,
        None,
        None,
        floats(2, 1, 3, 5),
        floats(2, 2, 2, 4),
        -floats(2, 2, 2, 4),
        outputs=CACHED,
        num_heads=2,
    ),
    grouped(2, 1, 4, [4, 2]),
    grouped(2, 3, 0, [2, 2], softcap=2.0),
    grouped(1, 2, 3, [4], do_rotary=1),
    grouped(2, 1, 4, [4, 2], do_rotary=1, rotary_interleaved=1),
    lstm(1, None),
    lstm(2, np.int32([2, 2, 2]), direction="bidirectional"),
]


@pytest.mark.parametrize(("op", "inputs", "options"), CASES)
def test_values_match_onnx_runtime(tmp_path, op, inputs, options):
    path, feeds = save(tmp_path, model_of(op, inputs, **options)), {"x0": inputs[0]}
    package = irc.load_package(irc.compile(path, "numpy", tmp_path / "package").out)
    assert_same(package.run(feeds), onnx_runtime(path, feeds))


def test_the_onnx_target_gets_the_node_untouched(tmp_path):
    path = save(tmp_path, model_of("QuickGelu", [X], alpha=1.5))
    written = onnx.load(irc.compile(path, "onnx", tmp_path / "out.onnx").out)
    assert [node.op_type for node in written.graph.node] == ["QuickGelu"]


def test_an_unknown_attribute_is_refused_rather_than_ignored(tmp_path):
    path = save(tmp_path, model_of("Attention", [X, *QKV], num_heads=2, do_rotary=1))
    with pytest.raises(UnsupportedError, match=r"com\.microsoft\.Attention .* 'do_rotary'"):
        irc.compile(path, "numpy", tmp_path / "package")
