import numpy as np
import pytest

import irc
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
def test_a_package_shrinks_and_keeps_its_fast_kernels(tmp_path, to, share, error):
    rng = np.random.default_rng(0)
    weights, x = (rng.standard_normal(shape).astype(np.float32) for shape in [(3, 3, 64, 32), (1, 3, 3, 64)])
    b = Builder(Module())
    image = b.module.add_input("x", TensorType(DType.FLOAT32, x.shape))
    b.module.add_output("y", b.emit(ops.Conv(strides=(1, 1)), image, weights / 24))
    folder = irc.compile(b.module, out=tmp_path / "model", compress=to).out
    assert (folder / "weights.bin").stat().st_size < share * weights.nbytes
    assert "conv_im2col" in (folder / "graph.py").read_text()
    expected = np.tensordot(x, weights / 24, 3)
    np.testing.assert_allclose(irc.load_package(folder).run({"x": x})["y"][0, 0], expected, atol=error)
