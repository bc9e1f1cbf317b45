from pathlib import Path

import numpy as np
import pytest

from tests.support import small_models as models
from tests.support.onnx.models import floats, onnx_runtime

X = floats(2, 4)
PAIR = "g (float[2, 4] x, int64[1] file) => (float[2, 4] y) { c = Cast<to = 1>(file) y = Sub(x, c) }"


@pytest.mark.parametrize("given", ["x.npy", "x=x.npy", "x = x.npz", "x.npz", "unnamed.npz", "doubles.npy", "a=b.npy"])
def test_inputs_as_people_save_them(irc_command, given):
    np.save("x.npy", X), np.save("a=b.npy", X), np.save("doubles.npy", np.asfortranarray(X, ">f8"))
    np.savez("x.npz", x=X), np.savez("unnamed.npz", X)
    assert "y: float32[2, 3]" in irc_command("run", models.write_onnx(), "--input", given).stdout
    np.testing.assert_allclose(np.load("m_outputs.npz")["y"], onnx_runtime("m.onnx", {"x": X})["y"], rtol=1e-5)


@pytest.mark.parametrize(("target", "out"), [("numpy", "package"), ("ir", "c.ir"), ("tflite", "c"), ("mnn", "c.mnn")])
def test_compiled_models_run(irc_command, target, out):
    irc_command("compile", models.write_onnx(PAIR), "--target", target, "-o", out)
    np.save("x.npy", X), np.save("n.npy", np.int32([3]))
    irc_command("run", out, "--input", "file=n.npy", "--input", "x=x.npy", "-o", "y.npz")
    np.testing.assert_allclose(np.load("y.npz")["y"], X - 3, rtol=1e-6)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input", "x=x.npy"], "no data for ['file']"),
        (["--input", "x.npy"], "say which input x.npy is"),
        (["--input", "fil=x.npy"], "did you mean 'file'"),
        (["--input", "file=x.npy"], "int64, which cannot hold the float32 values"),
        (["--input", "x=x.npy", "--input", "x=x.npy"], "gives 'x' twice"),
        (["--input", "x=row.npy", "--seed", "0"], "must have shape [2, 4], got [4]"),
        (["--input", "x=absent.npy"], "cannot read absent.npy"),
        (["--input", "x=objects.npy"], "no whole .npy or .npz file of numbers"),
        (["--input", "x=header.npy"], "no whole .npy or .npz file of numbers"),
        (["--input", "x=vast.npy"], "float32, which cannot hold the float64 values"),
        (["--input", "x=ids.npy"], "float32, which cannot hold the int64 values"),
        (["--input", "x=m.onnx"], "no whole .npy or .npz file of numbers"),
    ],
)
def test_inputs_that_do_not_fit(irc_command, flags, message):
    np.save("x.npy", X), np.save("row.npy", X[0]), np.save("objects.npy", np.array([{}]))
    np.save("vast.npy", np.full((2, 4), 1e300)), np.save("ids.npy", np.full((2, 4), 2**24 + 1))
    Path("header.npy").write_bytes(Path("x.npy").read_bytes().replace(b"(2, 4", b"((, 4"))
    assert message in irc_command("run", models.write_onnx(PAIR), *flags, status=1).stderr
    assert not Path("m_outputs.npz").exists()


def test_the_profile_names_source_nodes(irc_command):
    lines = irc_command("run", "model.pb", "--seed", "1", "--profile").stdout.splitlines()
    (conv,) = [line.split() for line in lines if "digits/conv2/convolution" in line]
    assert float(conv[0]) > 0
    assert any("100.0%" in line and "in all" in line for line in lines)


@pytest.mark.parametrize("rows", [1, 2])
def test_made_up_indices_fit_a_small_table(irc_command, rows):
    text = "g (int64[n, t] kinds) => (float[n, t, 3] y) { y = Gather(table, kinds) }"
    irc_command("compile", models.write_onnx(text, table=floats(rows, 3)))
    for model in ("m.onnx", "m_numpy"):
        assert f"made up  kinds: int64[2, 32], from 0 to {rows - 1}" in irc_command("run", model, "--seed", "0").stdout
