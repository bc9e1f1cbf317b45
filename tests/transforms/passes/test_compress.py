import numpy as np
import pytest

import irc
from irc import ir, runtime
from irc.ir import Builder, DType, Module, TensorType, ops
from irc.testing import check_pass, check_unchanged

DENSE = "graph(%x: float32[n,4]) { %w = constant float32[4,2] [WEIGHTS] %y = dense(%x, %w) return %y }"
EXACT = DENSE.replace("WEIGHTS", "127, 1, -3, 254, 0, 6, 5, -8").replace(" 1,", " 2,")


def test_float16():
    after = EXACT.replace("%w = constant float32", "%h = constant float16")
    check_pass("compress(min_elements=8)", EXACT, after.replace("%y =", "%w = cast(%h, dtype=float32) %y ="))


def test_int8_has_a_scale_per_output():
    after = """graph(%x: float32[n,4]) {
        %q = constant int8[4,2] [127, 1, -3, 127, 0, 3, 5, -4] %s = constant float32[2] [1, 2]
        %w = dequantize(%q, %s, axis=1) %y = dense(%x, %w) return %y }"""
    check_pass("compress(to=int8, min_elements=8)", EXACT, after)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("min_elements=9", EXACT),
        ("min_elements=8", EXACT.replace("254", "1e6")),
        ("to=int8, min_elements=8", EXACT.replace("254", "inf")),
        ("min_elements=8", EXACT.replace("return %y", "return %y, %w")),
    ],
)
def test_small_unrepresentable_or_exposed_tensors_stay(options, text):
    check_unchanged(f"compress({options})", text)


@pytest.mark.parametrize(("to", "share", "error"), [("float16", 0.51, 2e-3), ("int8", 0.27, 3e-2)])
def test_a_package_shrinks_and_reads_the_weights_as_they_are(tmp_path, to, share, error):
    rng = np.random.default_rng(0)
    weights, x = (rng.standard_normal(shape).astype(np.float32) for shape in [(3, 3, 64, 32), (1, 3, 3, 64)])
    b = Builder(Module())
    image = b.module.add_input("x", TensorType(DType.FLOAT32, x.shape))
    b.module.add_output("y", b.emit(ops.Conv(strides=(1, 1)), image, weights / 24))
    folder = irc.compile(b.module, out=tmp_path / "model", compress=to).out
    assert (folder / "weights.bin").stat().st_size < share * weights.nbytes
    assert "conv_compressed" in (folder / "graph.py").read_text()
    expected = np.tensordot(x, weights / 24, 3)
    np.testing.assert_allclose(irc.load_package(folder).run({"x": x})["y"][0, 0], expected, atol=error)


def int4_of(weights, options="", norm_scale=None):
    """The module of one layer after compression, and the weights that it stands for."""
    module = ir.parse(f"graph(%x: float32[n, {len(weights)}]) {{ return }}")
    b, (x,) = Builder(module), module.body.arguments
    module.add_output("y", b.emit(ops.MatMul(), x if norm_scale is None else b.mul(x, norm_scale), weights))
    module = irc.optimize(module, passes=f"compress(to=int4{options})")
    rows = runtime.run(module, {"x": np.eye(len(weights), dtype=np.float32)})["y"]
    return module, rows if norm_scale is None else rows / norm_scale[:, None]


NORMAL = np.random.default_rng(0).standard_normal((128, 200), np.float32)


@pytest.mark.parametrize(("options", "share"), [("", 0.95), (", portable=true", 1.05)])
def test_int4_loses_about_as_little_as_scaling_by_the_peak_or_less(options, share):
    blocks = NORMAL.T.reshape(-1, 32)
    steps = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1) / -8
    by_peak = np.rint(blocks / steps).clip(-8, 7) * steps
    module, weights = int4_of(NORMAL, options)
    assert np.linalg.norm(weights - NORMAL) < share * np.linalg.norm(by_peak - blocks)
    assert module.outputs["y"].node.op == ops.Dense(precision="int8")


def test_int4_spares_the_weights_of_inputs_that_a_norm_enlarges():
    scale = np.where(np.arange(128) % 32, 1, 10).astype(np.float32)
    plain, weighted = (int4_of(NORMAL, norm_scale=given)[1] - NORMAL for given in (None, scale))
    assert np.linalg.norm(weighted[::32]) < 0.7 * np.linalg.norm(plain[::32])


@pytest.mark.parametrize("options", ["", ", portable=true"])
@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_int4_takes_weights_of_any_size_and_keeps_zeros(size, options):
    weights = np.hstack([NORMAL, np.zeros((128, 1)), np.full((128, 1), -2), np.abs(NORMAL)]).astype(np.float32)
    weights[5] = 0
    _, rounded = int4_of(weights * np.float32(size), options)
    assert not rounded[weights == 0].any()
    np.testing.assert_allclose(rounded / size, weights, atol=0.5)


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_int4_leaves_weights_that_are_not_finite(fault):
    with np.errstate(invalid="ignore"):
        module, _ = int4_of(np.vstack([NORMAL, np.full((1, 200), fault, np.float32)]))
    assert "dequantize" not in str(module)


def test_int4_gives_int8_to_convolutions():
    b = Builder(Module())
    image = b.module.add_input("x", TensorType(DType.FLOAT32, (1, 3, 3, 128)))
    b.module.add_output("y", b.emit(ops.Conv(strides=(1, 1)), image, NORMAL[None, None]))
    assert "constant int8[1, 1, 128, 200]" in str(irc.optimize(b.module, passes="compress(to=int4)"))
