import numpy as np
import pytest

import irc
from irc.backends.base import find_backend
from irc.ir import ExecutionError, ModelError, UnsupportedError, ops
from irc.runtime import run
from tests.support.onnx.models import assert_same, check, floats, load, onnx_runtime, parse
from tests.support.onnx.texts import FUNCTIONS, SQUEEZE_IF_ONE


def test_branches_capture_values_and_may_differ_in_size(tmp_path):
    text = """g (bool c, float[n] x) => (y) {
        y = If<then_branch = t () => (a) { a = Concat<axis=0>(x, x) }, else_branch = e () => (b) { b = Neg(x) }>(c)
    }"""
    check(tmp_path, parse(text), *({"c": np.array(c), "x": floats(3)} for c in (True, False)))


def test_a_constant_condition_hides_the_other_branch(tmp_path):
    text = """g (float[2] x) => (y) <bool c = {1}> {
        y = If<then_branch = t () => (a) { a = Neg(x) }, else_branch = e () => (b) { b = Nonsense(x) }>(c)
    }"""
    assert [type(node.op) for node in load(tmp_path, text).walk()] == [ops.Neg]


def test_the_only_rank_that_type_checks_is_guarded(tmp_path):
    model = parse(f"g (float[n,m,3] x) => (y) {{ {SQUEEZE_IF_ONE} y = Gemm(s, w) }}", w=floats(3, 2))
    module = check(tmp_path, model, {"x": floats(4, 1, 3)})
    with pytest.raises(ExecutionError, match="give node 's' a rank or shape"):
        run(module, {"x": floats(4, 2, 3)})


def test_both_ranks_stay_if_they_end_in_one(tmp_path):
    model = parse(f"g (float[n,m,3] x) => (y) {{ {SQUEEZE_IF_ONE} y = Flatten<axis=2>(s) }}")
    check(tmp_path, model, {"x": floats(4, 1, 3)}, {"x": floats(4, 2, 3)})


def test_an_output_of_no_single_rank_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match=r"If .*rank of its result depends"):
        load(tmp_path, f"g (float[n,m,3] x) => (y) {{ {SQUEEZE_IF_ONE} y = Neg(s) }}")


def test_squeeze_without_axes_follows_the_run_time_size(tmp_path):
    model = parse("g (float[n,1,3] x) => (y) { s = Squeeze(x) y = Flatten(s) }")
    check(tmp_path, model, {"x": floats(1, 1, 3)}, {"x": floats(2, 1, 3)})


def test_loop_with_growing_state_early_exit_and_scan_output(tmp_path):
    text = """g (int64 limit, bool go, float[2] x) => (grown, sums) <float most = {9}> {
        grown, sums = Loop<body = b (int64 i, bool c, float[k] s) => (bool more, float[l] next, float[2] sum) {
            next = Concat<axis=0>(s, x)
            count = Size(next)
            length = Cast<to=1>(count)
            more = Less(length, most)
            sum = Mul(x, length)
        }>(limit, go, x)
    }"""
    trips = (2, True), (100, True), (0, True), (3, False)
    check(tmp_path, parse(text), *({"limit": np.array(n), "go": np.array(go), "x": floats(2)} for n, go in trips))


def test_scan_over_other_axes_and_backward(tmp_path):
    text = """g (float[2] first, float[2,t] x) => (last, all) {
        last, all = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1],
            scan_output_directions=[1], body = b (float[2] s, float[2] e) => (float[2] next, float[2] out) {
                next = Add(s, e)
                out = Tanh(next)
            }>(first, x)
    }"""
    module = check(tmp_path, parse(text), *({"first": floats(2), "x": floats(2, t)} for t in (1, 5)))
    assert module.outputs["all"].type == module.inputs["x"].type


def test_local_functions_pass_attributes_defaults_and_absent_inputs(tmp_path):
    text = "g (float[n] x) => (a, b) { a = local.twice(x) b = local.twice<slope=3.0>(x) }"
    x = np.float32([-100, 2])
    outputs = run(load(tmp_path, text + FUNCTIONS), {"x": x})
    np.testing.assert_allclose([outputs["a"], outputs["b"]], [[-0.5, 2], [-3, 2]], rtol=1e-6)


def chain_of_functions(count, calls):
    header = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    functions = [f"{header} f{i} (x) => (y) {{ {calls.replace('next', f'local.f{i + 1}')} }}" for i in range(count)]
    return f"g (float[2] x) => (y) {{ y = local.f0(x) }} {' '.join(functions)} {header} f{count} (x) => (y) "


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (chain_of_functions(1, "y = next(x)") + "{ y = local.f0(x) }", "recursive, but these are: f. -> f. -> f."),
        (chain_of_functions(40, "t = next(x) y = next(t)") + "{ y = Neg(x) }", "over 1,000,000 nodes"),
        (chain_of_functions(70, "y = next(x)") + "{ y = Neg(x) }", "nest at most 64 deep"),
    ],
    ids=["recursive", "exponential", "deep"],
)
def test_unbounded_functions_are_refused(tmp_path, text, message):
    with pytest.raises(ModelError, match=message):
        load(tmp_path, text)


def test_a_fault_under_many_branches_is_found_quickly(tmp_path):
    body = "v0 = Add(x, c)"
    for depth in range(24):
        branches = f"then_branch = t () => (v{depth}) {{ {body} }}, else_branch = e () => (e) {{ e = Add(x, c) }}"
        body = f"v{depth + 1} = If<{branches}>(c)"
    with pytest.raises(irc.Error, match="one dtype"):
        load(tmp_path, f"g (bool c, float[2] x) => (v24) {{ {body} }}")


@pytest.mark.parametrize("axis", [0, 1])
def test_repeat_interleave_as_pytorch_exports_it(tmp_path, axis):
    model = parse(f"""g (float[n, m] x, int64[k] repeats) => (float[?, ?] y)
        <int64[1] one = {{1}}, int64[1] zero = {{0}}, bool yes = {{1}}> {{
        count = Shape(repeats)
        ones = ConstantOfShape<value = int64[1] {{1}}>(count)
        slices = SplitToSequence<axis = {axis}>(x, ones)
        counts = SplitToSequence(repeats, ones)
        trips = Squeeze(count, zero)
        empty = SequenceEmpty()
        pieces = Loop(trips, yes, empty) <body = step (int64 i, bool go, before) => (bool again, after) {{
            slice = SequenceAt(slices, i)
            times = SequenceAt(counts, i)
            sizes = Concat<axis = 0>({"one, times" if axis else "times, one"})
            piece = Expand(slice, sizes)
            after = SequenceInsert(before, piece)
            again = Identity(go)
        }}>
        y = ConcatFromSequence<axis = {axis}>(pieces)
    }}""")
    feeds = [{"x": floats(3, 3), "repeats": np.int64(repeats)} for repeats in ([2, 1, 3], [0, 2, 0])]
    check(tmp_path, model, *feeds)
    for target in ("onnx", "tflite"):
        out = irc.compile(tmp_path / "model.onnx", target, tmp_path / f"out.{target}").out
        for feed in feeds:
            got = find_backend(target).runtime.open(out).run(feed, ["y"])
            assert_same(got, onnx_runtime(tmp_path / "model.onnx", feed))
