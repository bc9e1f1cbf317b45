"""Native packages as users meet them."""

import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import irc
from irc.ir import Builder, DType, Module, TensorType, dims, ops
from tests.support.conformance import check_case, parameters
from tests.support.runtimes.numpy import load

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
    volumes = b.emit(ops.Det(), b.slice(b.reshape(x, [-1, 24, 24, 1, 3]), 4, 0, 1))
    y = b.emit(ops.Concat(axis=3), b.mul(b.emit(ops.Sin(), y), b.unsqueeze(volumes, [3])), x, b.emit(ops.Tanh(), y))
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
def test_stretches_follow_new_inputs_and_sizes(folders, threads):
    native, plain = map(irc.load_package, folders)
    graph = (folders[0] / "graph.py").read_text()
    assert (graph.count("w.native.run("), graph.count("k.det(")) == (2, 1)
    assert (folders[0] / "native" / "graph.c").read_text().count("static Status forward") == 2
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


def test_weights_are_not_stored_twice_for_the_fallback(folders):
    native, plain = ((folder / "weights.bin").stat().st_size for folder in folders)
    assert native < 1.5 * plain  # panels pad the 19 columns of the largest layer to 32


@pytest.mark.skipif(
    not shutil.which("aarch64-linux-gnu-gcc") or platform.machine() != "x86_64", reason="cross-compiles"
)
def test_falls_back_on_another_processor(build, monkeypatch):
    monkeypatch.setenv("CC", "aarch64-linux-gnu-gcc")
    with pytest.warns(RuntimeWarning, match="running on NumPy alone"):
        package = build("graph(%x: float32[40000]) { %y = neg(%x) return %y }", native=True)
    assert (package.run({"x": np.ones(40000, np.float32)})["y"] == -1).all()


def test_isa_needs_native(tmp_path):
    with pytest.raises(irc.ir.OptionError, match="--isa needs --native"):
        irc.compile(network(), out=tmp_path / "model", isa="avx2")


def test_a_bad_index_raises_and_the_model_goes_on(build):
    package = build('graph(%x: float32[n, 2], %i: int64[k]) { %y = gather(%x, %i) from "pick" return %y }', native=True)
    x = normal(3, 2)
    with pytest.raises(IndexError, match="pick: an index is out of range"):
        package.run({"x": x, "i": np.array([0, 3])})
    np.testing.assert_array_equal(package.run({"x": x.T.copy().T, "i": np.array([-1, 0])})["y"], x[[-1, 0]])


def test_c_runs_inside_a_loop_that_numpy_drives(build):
    text = """graph(%x: float32[200, 100]) {
        %zero = constant int64[] 0 %one = constant int64[] 1 %three = constant int64[] 3
        %none = sequence_empty(dtype=float32)
        %n, %y, %all = while(%zero, %x, %none)
          (%i: int64[], %a: float32[200, 100], %s: sequence<float32[200, 100]>) { %more = less(%i, %three) yield %more }
          (%i: int64[], %a: float32[200, 100], %s: sequence<float32[200, 100]>) {
            %j = add(%i, %one) %b = tanh(%a) %t = sequence_insert(%s, %b, %zero) yield %j, %b, %t }
        return %all }"""
    package, x = build(text, native=True), normal(200, 100)
    assert "        [" in package.source.partition("w.native.run(")[0].rpartition("\n")[2]
    once = np.tanh(x)
    np.testing.assert_allclose(package.run({"x": x})["all"], [np.tanh(np.tanh(once)), np.tanh(once), once], atol=1e-6)


@pytest.mark.parametrize("case", [case for index, case in enumerate(parameters()) if index % 12 == 0])
def test_op_case(case, tmp_path):
    """All cases run on the c target, whose printer this shares."""
    check_case(case, "numpy", load, tmp_path / "model", refused=(), level=2, native=True)


@pytest.mark.parametrize(("compiler", "message"), [("", "none was found"), ("absent-cc", "absent-cc.*not found")])
def test_without_a_compiler(monkeypatch, tmp_path, compiler, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setitem(sys.modules, "ziglang", None)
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
    assert (native.folder / "native" / "graph.c").read_text().count("CALL(formula") == len(calls)
    for call, (name, actual) in zip(calls, native.run({"x": x, "z": z}).items(), strict=True):
        # The NumPy GELU is 1 + tanh, whose error is absolute.
        atol = 5e-7 if "gelu" in call else 1e-36
        np.testing.assert_allclose(actual, expected[name], rtol=1e-6, atol=atol, err_msg=call)


@pytest.mark.parametrize("compress", ["float16", "int8"])
def test_compressed_weights_are_packed_at_import(build, compress):
    module = network()
    assert_agree(build(module, native=True, compress=compress), build(module, compress=compress), 2, 2)
