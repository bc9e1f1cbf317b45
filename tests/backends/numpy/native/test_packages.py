"""Native packages as users meet them."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest

import irc
from irc.backends.numpy import backend
from irc.backends.numpy.native.build import find_toolchain
from irc.ir import Builder, DType, Module, TensorType, dims, ops

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def network():
    """Convolutions, a copying reshape and a formula, on either side of a step that stays in NumPy."""
    b, same = Builder(Module()), {"strides": (1, 1), "pads": ((1, 1), (1, 1))}
    x = b.module.add_input("x", TensorType(DType.FLOAT32, (dims.symbol("n"), 24, 24, 3)))
    y = b.emit(ops.Relu(), b.emit(ops.Conv(**same), x, normal(3, 3, 3, 32) / 5, normal(32)))
    y = b.add(y, b.emit(ops.Conv(**same), y, normal(3, 3, 32, 32) / 17))
    y = b.emit(ops.Conv(**same, groups=32), b.emit(ops.HardSwish(), y), normal(3, 3, 1, 32) / 3)
    y = b.add(y, b.emit(ops.AvgPool(window=(23, 24), strides=(2, 1)), y))
    y = b.emit(ops.Concat(axis=3), b.emit(ops.Sin(), y), x, b.emit(ops.Tanh(), y))
    b.module.add_output("view", b.emit(ops.Transpose(perm=(0, 2, 1, 3)), y))
    flat = b.emit(ops.Reshape(), b.module.outputs["view"], np.array([-1, 24 * 67]))
    b.module.add_output("y", b.emit(ops.Softmax(axis=1), b.emit(ops.Dense(), flat, normal(24 * 67, 19) / 40)))
    return b.module


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    module, root = network(), tmp_path_factory.mktemp("native")
    return [irc.compile(module, out=root / f"model{native:d}", native=native).out for native in (True, False)]


def assert_agree(model, plain, *batches):
    inputs = [{"x": normal(batch, 24, 24, 3)} for batch in batches]
    for given, results in zip(inputs, [model.run(given) for given in inputs], strict=True):
        for name, expected in plain.run(given).items():
            np.testing.assert_allclose(results[name], expected, atol=1e-4, strict=True)


@pytest.mark.parametrize("threads", [1, 2])
def test_chains_follow_new_inputs_and_sizes(folders, threads):
    native, plain = map(irc.load_package, folders)
    assert (folders[0] / "graph.py").read_text().count("k.run_chain(") == 2
    assert {"product.c", "loops.c"} <= {path.name for path in (folders[0] / "native").iterdir()}
    assert_agree(native.Model(threads), plain, 1, 1, 3, 1, 3, 0, 0, 70, 70, 1)


def test_concurrent_runs(folders):
    native, plain = map(irc.load_package, folders)
    model, inputs = native.Model(threads=2), [{"x": normal(1 + index % 2, 24, 24, 3)} for index in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for given, results in zip(inputs, pool.map(model.run, inputs), strict=True):
            np.testing.assert_allclose(results["y"], plain.run(given)["y"], atol=1e-5)


def test_needs_only_numpy_and_survives_a_fork(folders):
    script = """if True:
        import os, sys, numpy as np
        sys.modules["irc"] = None
        from model1 import Model
        model, inputs = Model(threads=2), {"x": np.ones((4, 24, 24, 3), np.float32)}
        before = model.run(inputs)["y"]
        if child := os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        assert (model.run(inputs)["y"] == before).all()
    """
    subprocess.run([sys.executable, "-We::RuntimeWarning", "-c", script], cwd=folders[0].parent, check=True, timeout=60)


@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_falls_back_without_its_library(folders, tmp_path, fault):
    copy = shutil.copytree(folders[0], tmp_path / "copy")
    (library,) = copy.glob("native/*.so")
    library.unlink() if fault == "missing" else os.truncate(library, 9000)
    with pytest.warns(RuntimeWarning, match="running on NumPy alone") as caught:
        assert_agree(irc.load_package(copy), irc.load_package(folders[1]), 1, 2, 2)
    assert len(caught) == 1


def test_falls_back_on_another_processor(build, monkeypatch):
    toolchain = find_toolchain()
    if not toolchain.features:
        pytest.skip("the portable library suits every processor")
    # Only AMD's Bulldozer family has XOP.
    monkeypatch.setattr(backend, "find_toolchain", lambda: attrs.evolve(toolchain, features=("avx2", "fma", "xop")))
    with pytest.warns(RuntimeWarning, match="another kind of processor"):
        package = build("graph(%x: float32[40000]) { %y = neg(%x) return %y }", native=True)
    assert (package.run({"x": np.ones(40000, np.float32)})["y"] == -1).all()


@pytest.mark.parametrize(("compiler", "message"), [("", "none was found"), ("absent-cc", "absent-cc.*not found")])
def test_without_a_compiler(monkeypatch, tmp_path, compiler, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(irc.ir.OptionError, match=f"needs a C compiler.*{message}"):
        irc.compile(network(), out=tmp_path / "model", native=True)
    assert not list(tmp_path.iterdir())


def test_formulas_match_numpy_over_the_whole_range(build):
    calls = ["exp(%x)", "tanh(%x)", "erf(%x)", "sqrt(%x)", "rsqrt(%x)", "reciprocal(%x)", "abs(%x)", "neg(%x)"]
    calls += ["relu(%x)", "sigmoid(%x)", "silu(%x)", "softplus(%x)", "hard_swish(%x)", "clip(%x, low=-1.5, high=inf)"]
    calls += ["gelu(%x)", "gelu(%x, approximate=true)", "elu(%x, alpha=0.5)", "leaky_relu(%x, alpha=0.1)"]
    calls += ["hard_sigmoid(%x, alpha=0.2, beta=0.5)"]
    calls += [f"{op}(%x, %z)" for op in ("add", "sub", "mul", "div", "min", "max", "prelu")]
    names = [f"%y{index}" for index in range(len(calls))]
    body = " ".join(f"{name} = {call}" for name, call in zip(names, calls, strict=True))
    text = f"graph(%x: float32[n,1], %z: float32[9]) {{ {body} return {', '.join(names)} }}"
    z = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -3, 1e30, -1e-30], np.float32)
    magnitudes = np.geomspace(1e-30, 1e30, 500)
    x = np.concatenate([z, np.linspace(-110, 110, 4001), magnitudes, -magnitudes], dtype=np.float32)[:, None]
    native, expected = build(text, native=True), build(text).run({"x": x, "z": z})
    assert native.source.count("k.native_loop(") == len(calls)
    for call, (name, actual) in zip(calls, native.run({"x": x, "z": z}).items(), strict=True):
        # The NumPy GELU is 1 + tanh, whose error is absolute.
        atol = 5e-7 if "gelu" in call else 1e-36
        np.testing.assert_allclose(actual, expected[name], rtol=1e-6, atol=atol, err_msg=call)


def test_no_text_of_the_model_reaches_c(build):
    b = Builder(Module())
    x = b.module.add_input("*/ secret", TensorType(DType.FLOAT32, (dims.symbol("secret"), 3)))
    b.module.add_output("secret", b.emit(ops.Tanh(), b.add(x, normal(3))))
    files = (build(b.module, native=True).folder / "native").iterdir()
    assert not any(b"secret" in path.read_bytes() for path in files)


@pytest.mark.parametrize("compress", ["float16", "int8"])
def test_compressed_weights_are_packed_at_import(build, compress):
    module = network()
    assert_agree(build(module, native=True, compress=compress), build(module, compress=compress), 2, 2)
