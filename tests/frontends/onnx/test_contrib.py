"""ONNX Runtime's own ops: lowered at import, and written back to ONNX."""

import functools
from pathlib import Path

import numpy as np
import onnx
import pytest

import irc
from irc.ir import UnsupportedError, ops
from irc.transforms import Pass, Rule, apply_rules
from tests.support.onnx.models import assert_same, floats, onnx_runtime, save


def qvalues(*shape, dtype=np.uint8):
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


X, ROW, IMAGE = floats(2, 3, 8), floats(8), qvalues(2, 3, 4, 4)
SCALE, ZERO, SCALES = np.float32(0.0371), np.uint8(40), abs(floats(8)) / 300
RESULT = np.float32(0.0613), np.uint8(7)
MASK = np.int32([[1, 1, 1], [1, 1, 0]])
QKV = floats(8, 24) / 3, floats(24)
ANGLES, CACHED = (floats(9, 2), floats(9, 2)[::-1]), ("y", "keys", "values")
PAST = floats(2, 2, 2, 5, 4)
TABLES = floats(100, 8), floats(5, 8), floats(2, 8), ROW, -ROW


def lstm(directions, lengths, **options):
    weights = qvalues(directions, 8, 16, dtype=np.int8) - 50, qvalues(directions, 4, 16, dtype=np.int8) - 50
    parameters = [np.full(directions, 0.01, np.float32), np.zeros(directions, np.int8)] * 2
    inputs = X, *weights, floats(directions, 32), lengths, floats(directions, 3, 4), None, None, *parameters
    return case("DynamicQuantizeLSTM", *inputs, outputs=("y", "h", "c"), hidden_size=4, **options)


def grouped(batch, length, past, ends, *more, **options):
    new, cache = floats(batch, length, 32), floats(batch, 2, past, 16)
    # Past a row's end a cache holds zeros, as the op's own results do.
    cache *= np.arange(past)[:, None] <= np.reshape(ends, (-1, 1, 1, 1))
    tables = (floats(9, 8), floats(9, 8)[::-1]) if options.get("do_rotary") else (None, None)
    inputs = floats(batch, length, 64), new, -new, cache, cache / 2, np.int32(ends), np.int32(past + length), *tables
    return case("GroupQueryAttention", *inputs, *more, outputs=CACHED, num_heads=4, kv_num_heads=2, **options)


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
    case(
        "EmbedLayerNormalization", qvalues(2, 3, dtype=np.int32), MASK, *TABLES, MASK, outputs=("y", "lengths", "sum")
    ),
    case("Attention", X, *QKV, MASK, num_heads=2),
    case("Attention", X, *QKV, np.int32([2, 3]), None, floats(2, 2, 3, 3), num_heads=2, qkv_hidden_sizes=[6, 6, 12]),
    case("QuantizeLinear", X, SCALE, ZERO),
    case("DequantizeLinear", IMAGE, SCALE, ZERO),
    case("QLinearAdd", IMAGE, SCALE, ZERO, qvalues(4), SCALE * 2, ZERO, *RESULT),
    case("QLinearMul", IMAGE, SCALE, ZERO, qvalues(4), SCALE, ZERO, *RESULT),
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
        qvalues(2, 5),
        SCALE,
        ZERO,
        qvalues(8, 5),
        SCALES,
        np.full(8, 9, np.uint8),
        qvalues(8, dtype=np.int32),
        *RESULT,
        transB=1,
    ),
    case("MatMulIntegerToFloat", IMAGE, qvalues(4, 8), SCALE, SCALES, ZERO, qvalues(8), ROW),
    case("DynamicQuantizeMatMul", X, qvalues(8, 8), SCALES, qvalues(8), ROW),
    case("MatMulNBits", floats(2, 40), qvalues(8, 3, 8) * 2, floats(24), K=40, N=8, bits=4, block_size=16),
    case("MatMulNBits", floats(2, 40), qvalues(8, 3, 8) * 2, floats(24), qvalues(16), K=40, N=8, bits=4, block_size=16),
    case("MatMulNBits", floats(2, 40), qvalues(8, 3, 8) * 2, floats(24), floats(24), K=40, N=8, bits=4, block_size=16),
    case(
        "MatMulNBits", floats(2, 40), qvalues(8, 3, 16) * 2, floats(24), qvalues(24), K=40, N=8, bits=8, block_size=16
    ),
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
    grouped(1, 3, 3, [5], local_window_size=2),
    grouped(2, 6, 0, [5, 1], do_rotary=1),
    grouped(2, 6, 0, [5, 1], local_window_size=2),
    grouped(2, 1, 4, [4, 2], do_rotary=1, rotary_interleaved=1),
    grouped(2, 1, 4, [4, 2], np.int64([[7], [1]]), floats(2, 1, 1, 5), do_rotary=1),
    grouped(1, 2, 3, [4], np.int64([[7, 2]]), floats(1, 4, 2, 5), do_rotary=1),
    grouped(2, 3, 0, [2, 2], np.int64([[2, 0, 1], [5, 5, 5]]), do_rotary=1),
    grouped(2, 3, 0, [2, 1], causal=0),
    grouped(2, 3, 0, [2, 2], None, None, floats(4), local_window_size=2),
    grouped(2, 1, 4, [4, 2], smooth_softmax=1, softcap=2.0),
    grouped(2, 2, 3, [4, 3], *[None] * 7, np.int32([2, 2]), do_rotary=1),
    case("MultiHeadAttention", X, X[::-1], -X, None, MASK[:, ::-1], num_heads=2, unidirectional=1),
    case("MultiHeadAttention", X[:, :1], X[::-1], -X, num_heads=2, unidirectional=1),
    case("MultiHeadAttention", X[:, :2], X[::-1], -X, num_heads=2, unidirectional=1),
    case("MultiHeadAttention", X, X[::-1], -X, None, None, None, *PAST, outputs=CACHED, num_heads=2, unidirectional=1),
    case("Attention", X, *QKV, MASK[:, ::-1], num_heads=2, unidirectional=1),
    case("Attention", X, *QKV, None, PAST, outputs=("y", "present"), num_heads=2, unidirectional=1),
    lstm(1, None),
    lstm(2, np.int32([2, 2, 2]), direction="bidirectional"),
]


@pytest.mark.parametrize(("op", "inputs", "options"), CASES)
def test_values_match_onnx_runtime(tmp_path, op, inputs, options):
    path, feeds = save(tmp_path, model_of(op, inputs, **options)), {"x0": inputs[0]}
    package = irc.load_package(irc.compile(path, "numpy", tmp_path / "package").out)
    assert_same(package.run(feeds), onnx_runtime(path, feeds))


def written_ops(model, folder, **options):
    written = onnx.load(irc.compile(model, "onnx", folder / "out.onnx", **options).out)
    return [node.op_type for node in written.graph.node]


@pytest.mark.parametrize(("op", "inputs", "options"), [case for case in CASES if "domain" not in case.values[2]])
def test_the_onnx_target_writes_the_node_back_even_from_optimised_text(tmp_path, op, inputs, options):
    path, feeds = save(tmp_path, model_of(op, inputs, **options)), {"x0": inputs[0]}
    stored = irc.compile(path, "ir", tmp_path / "model.ir").out
    assert "opaque(" not in stored.read_text()
    assert written_ops(stored, tmp_path) == [op]
    assert_same(onnx_runtime(tmp_path / "out.onnx", feeds), onnx_runtime(path, feeds))


def test_a_pass_sees_the_same_under_optimize_and_compile(tmp_path):
    path = save(tmp_path, model_of("BiasGelu", [X, ROW]))

    def seen_by(step):
        texts = []
        step(observers=[lambda run: texts.append(str(run.module))])
        return texts

    optimising = seen_by(functools.partial(irc.optimize, irc.load(path)))
    assert "gelu(" in optimising[0]
    for target in ("onnx", "numpy"):
        assert seen_by(functools.partial(irc.compile, path, target, tmp_path / target))[: len(optimising)] == optimising


class GeluToRelu(Pass):
    name = "gelu-to-relu"

    def run(self, module, analyses):
        return apply_rules(module, [Rule((ops.Gelu,), lambda node, b: b.emit(ops.Relu(), *node.operands))])


@pytest.mark.parametrize("editor", ["pass", "text", "api"])
def test_only_an_edited_lowering_loses_its_origin(tmp_path, editor):
    model = model_of("Gelu", [X], outputs=["a"])
    model.graph.node.append(onnx.helper.make_node("QuickGelu", ["a"], ["y"], domain="com.microsoft"))
    model.graph.output[0].name = "y"
    module = irc.load(save(tmp_path, model))
    if editor == "text":
        (tmp_path / "edited.ir").write_text(str(module).replace("= gelu(", "= relu("))
        module = tmp_path / "edited.ir"
    elif editor == "api":
        next(node for node in module.walk() if isinstance(node.op, ops.Gelu)).op = ops.Relu()
    passes = ["default", GeluToRelu()] if editor == "pass" else None
    assert written_ops(module, tmp_path, passes=passes) == ["Relu", "QuickGelu"]


def test_a_node_in_a_loop_is_written_back(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
        g (float[n, 3, 8] x, float[8] bias, int64 count) => (float[n, 3, 8] y) {
          y = Loop (count, , x) <body = step (int64 i, bool go, float[n, 3, 8] old) => (bool on, float[n, 3, 8] new) {
            on = Identity(go)
            shift = com.microsoft.QuickGelu(bias)
            new = com.microsoft.BiasGelu(old, shift)
          }>
        }""")
    path, feeds = save(tmp_path, model), {"x": X, "bias": ROW, "count": np.array(3)}
    out = irc.compile(irc.optimize(irc.load(path)), "onnx", tmp_path / "out.onnx").out
    text = onnx.printer.to_text(onnx.load(out))
    assert (text.count("com.microsoft."), text.count("Erf"), text.count("Sigmoid")) == (2, 0, 0)
    assert_same(onnx_runtime(out, feeds), onnx_runtime(path, feeds))
    package = irc.load_package(irc.compile(path, "numpy", tmp_path / "package").out)
    assert_same(package.run(feeds), onnx_runtime(path, feeds))


def test_symmetric_weights_with_a_zero_point_per_channel_stay_integers(tmp_path):
    weights = qvalues(8, 64, 3, 3, dtype=np.int8) - 50
    inputs = [qvalues(1, 64, 4, 4), weights, ZERO, np.zeros(8, np.int8)]
    path = save(tmp_path, model_of("ConvInteger", inputs, domain=""))
    assert written_ops(path, tmp_path) == ["ConvInteger"]
    scalar = tmp_path / "scalar.onnx"  # the runtime itself takes no vector
    onnx.save(model_of("ConvInteger", [*inputs[:3], np.int8(0)], domain=""), scalar)
    assert_same(onnx_runtime(tmp_path / "out.onnx", {"x0": inputs[0]}), onnx_runtime(scalar, {"x0": inputs[0]}))


def test_new_input_sizes_keep_the_origins_of_stored_text(tmp_path):
    stored = irc.compile(save(tmp_path, model_of("Attention", [X, *QKV], num_heads=2)), "ir", tmp_path / "m.ir").out
    assert written_ops(stored, tmp_path, input_shapes={"x0": X.shape}) == ["Attention"]


@pytest.mark.parametrize("open_", [lambda path: path, irc.ir.read], ids=["path", "module"])
def test_the_opaque_nodes_of_the_first_release_compile(tmp_path, open_):
    stored, x = Path(__file__).with_name("opaque_v1.ir"), floats(2, 3, 8)
    expected = onnx_runtime(save(tmp_path, model_of("QuickGelu", [x], alpha=1.5)), {"x0": x})
    package = irc.load_package(irc.compile(open_(stored), "numpy", tmp_path / "package").out)
    assert_same(package.run({"x0": x}), expected)
    assert written_ops(open_(stored), tmp_path) == ["QuickGelu"]


def test_an_unknown_attribute_is_refused_rather_than_ignored(tmp_path):
    path = save(tmp_path, model_of("Attention", [X, *QKV], num_heads=2, do_rotary=1))
    with pytest.raises(UnsupportedError, match=r"com\.microsoft\.Attention .* 'do_rotary'"):
        irc.compile(path, "numpy", tmp_path / "package")
    assert written_ops(path, tmp_path) == ["Attention"]
