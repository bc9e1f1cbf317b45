import ast
import collections
import inspect
import pkgutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from irc.backends.numpy import modules
from irc.backends.numpy.bundle import bundle
from irc.ir import Builder, DType, Module, TensorType, UnsupportedError, dims, ops

TEXT = """graph(%x: float32[n,3], %y: float32[n,3], %gain: float32[] = float32[] 2) {
    %w = constant float32[3] [1, 2, 3] %a = mul(%x, %w) %b = sub(%a, %y) %c = mul(%b, %gain)
    %z = reduce_max(%c, axes=[1]) return %z }"""
ones = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({"x": ones}, ValueError, r"missing inputs \['y'\]"),
        ({"x": ones, "y": ones, "q": 1}, ValueError, "unknown input 'q'"),
        ({"x": ones, "y": np.ones((2, 3))}, TypeError, "'y' must be float32, got float64"),
        ({"x": ones, "y": ones[:1]}, ValueError, r"'y' must have shape \[n=2, 3\], got \[1, 3\]"),
        ({"x": ones[0], "y": ones}, ValueError, r"'x' must have shape \[n, 3\]"),
        (ones, TypeError, "must be a dict"),
    ],
)
def test_inputs_are_checked(build, inputs, error, message):
    with pytest.raises(error, match=message):
        build(TEXT).run(inputs)


def test_defaults_lists_and_strided_inputs(build):
    package = build(TEXT)
    assert package.run({"x": ones, "y": ones})["z"].tolist() == [4, 4]
    assert package.run({"x": [[1, 1, 2]], "y": np.ones((3, 2), np.float32).T[:1], "gain": 3})["z"].tolist() == [15]


def test_a_run_neither_obeys_nor_changes_the_callers_error_settings(build):
    package = build("graph(%x: float32[1]) { %y = exp(%x) return %y }")
    with np.errstate(all="raise"):
        assert [package.run({"x": [1000]})["y"][0] for _ in range(2)] == [np.inf, np.inf]
        assert set(np.geterr().values()) == {"raise"}


def test_many_sizes_from_many_threads(build):
    package = build(TEXT)

    def check(count):
        x = np.full((count * 100, 3), count, np.float32)
        return (package.run({"x": x, "y": x})["z"] == 4 * count).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(check, [*range(80), *range(80)]))


def test_it_is_reproducible_movable_picklable_and_needs_only_numpy(build, tmp_path):
    first, second = build(TEXT).folder, build(TEXT).folder
    for file in filter(lambda path: path.is_file(), first.iterdir()):
        assert file.read_bytes() == (second / file.name).read_bytes()
    first.rename(tmp_path / "renamed")
    script = """
import pickle, sys
sys.modules["irc"] = sys.modules["attrs"] = None
import renamed
data = pickle.dumps(renamed.Model(threads=2))
print(len(data) < 200, pickle.loads(data).run({"x": [[1, 1, 1]], "y": [[0, 0, 0]]})["z"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "True [6.]\n"


def test_only_the_kernels_in_use_are_copied(build):
    source = (build(TEXT).folder / "kernels.py").read_text()
    assert "def reduce_max" in source
    assert "def reduce_min" not in source
    assert "def conv" not in source


def test_all_kernels_can_share_one_module():
    packages = ("irc.runtime.reference", "irc.runtime.numpy", "irc.runtime.c")
    found = [
        info for name in packages for info in pkgutil.iter_modules(pkgutil.resolve_name(name).__path__, f"{name}.")
    ]
    modules = [pkgutil.resolve_name(info.name) for info in found]
    members = [member for module in modules for member in vars(module).values() if inspect.isfunction(member)]
    source = bundle(member for member in members if member.__module__.startswith(packages))
    defined = [node.name for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    assert max(collections.Counter(defined).values()) == 1
    undefined = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821,F811", "-"]
    assert subprocess.run(undefined, input=source, text=True).returncode == 0


@pytest.mark.parametrize(
    "name",
    [
        '"\nraise SystemExit #',
        "'''\"\"\"",
        "a\rraise SystemExit",
        "{0}{",
        "\\",
        "class",
        "np",
        "w",
        "1x",
        "größe",
        "\0",
    ],
)
def test_model_text_never_becomes_code(build, name):
    b = Builder(Module())
    x = b.module.add_input(name, TensorType(DType.FLOAT32, [dims.symbol(name)]))
    with b.from_source(name):
        y = b.emit(ops.Guard(name), b.add(x, 1), b.module.add_input("ok", TensorType(DType.BOOL, [])))
    y.name = name
    b.module.add_output(name, b.mul(y, y))
    package = build(b.module)
    assert package.run({name: [2], "ok": True})[name].tolist() == [9]
    with pytest.raises(ValueError) as failure:
        package.run({name: [2], "ok": False})
    assert failure.value.args == (name,)


def test_a_huge_graph_is_split_into_modules(build, monkeypatch):
    monkeypatch.setattr(modules, "_STEPS_PER_MODULE", 3)
    b = Builder(Module())
    values = [b.module.add_input("x", TensorType(DType.INT64, [None]))] * 2
    for _ in range(10):
        values.append(b.add(values[-1], values[-2]))
    b.module.add_output("early", values[3])
    b.module.add_output("late", b.add(values[-1], values[0]))
    package = build(b.module)
    assert (package.folder / "graph_4.py").exists()
    np.testing.assert_equal(package.run({"x": [1, 2]}), {"early": [3, 6], "late": [145, 290]})


def test_a_broadcast_constant_is_stored_once(build):
    package = build("""graph(%i: int64[1,2]) {
        %w = constant float32[100000,100000] 7 %y = gather_nd(%w, %i) return %y }""")
    assert (package.folder / "weights.bin").stat().st_size < 100
    assert package.run({"i": [[5, 99999]]})["y"].tolist() == [7]


def test_every_op_without_a_kernel_is_refused_at_once(build):
    with pytest.raises(UnsupportedError, match=r"(?s)Bar \(1 node, 'b'\).*Foo \(1 node, 'a'\)"):
        build("""graph(%x: float32[2]) {
            %a = opaque(%x, format="onnx", op="Foo", types=[float32[2]]) from "a"
            %b = opaque(%a, format="onnx", op="Bar", types=[float32[2]]) from "b" return %b }""")
