"""Values at which MNN's own kernels go wrong. What is expected comes from NumPy or TensorFlow."""

import numpy as np
import pytest

import irc
from tests.support.cases.case_builder import fed, ints, op
from tests.support.runtimes.mnn import load

INF, NAN = np.inf, np.nan
LARGE = np.int32([-(2**31), -123456789, -(2**24) - 1, -1, 0, 3, 46341, 2**24 + 1, 2**31 - 1])
COLUMN = LARGE[:, None]
SPECIAL = np.float32([NAN, -INF, -1e30, -100, -0.5, 0, 1e-9, 2, 88, 1e30, INF])


@pytest.fixture
def run(tmp_path):
    def run(call, *operands, results=1):
        case = op(call, *operands, results=results)
        outputs = load(irc.compile(case.module(), "mnn", tmp_path / "m.mnn", level=0))(case.inputs)
        assert len(outputs) == results
        return outputs if results > 1 else outputs[0]

    with np.errstate(all="ignore"):
        yield run


def int32(values, shape=None):
    return fed(values, "int32", shape)


def assert_equal(got, want):
    assert got.shape == np.shape(want)
    np.testing.assert_array_equal(got, want)


INTEGER_OPS = {
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "floor_div": np.floor_divide,
    "trunc_div": lambda a, b: (a - np.fmod(a, b).astype(np.int64)) // b.astype(np.int64),
    "mod": np.mod,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
}


@pytest.mark.parametrize("name", INTEGER_OPS)
def test_int32_arithmetic_is_exact(run, name):
    assert_equal(run(name, int32(COLUMN), int32(LARGE)), INTEGER_OPS[name](COLUMN, LARGE).astype(np.int32))


def test_int32_powers_wrap(run):
    exponents = np.int32([0, 1, 2, 7, 31, 1000])
    assert_equal(run("pow", int32(COLUMN), int32(exponents)), COLUMN**exponents)


def test_int32_abs_and_relu_are_exact(run):
    assert_equal(run("abs", int32(LARGE)), np.abs(LARGE))
    assert_equal(run("relu", int32(LARGE)), np.maximum(LARGE, 0))


def test_int32_max_pool_is_exact(run):
    pooled = run("max_pool window=[1, 2], strides=[1, 1]", int32(LARGE.reshape(1, 1, -1, 1)))
    assert_equal(pooled.ravel(), LARGE[1:])


@pytest.mark.parametrize("count", [3, 100_000])
def test_int32_mean_does_not_overflow(run, count):
    x = np.random.default_rng(0).integers(2**30, 2**31, (count, 2)) * [1, -1]
    assert_equal(run("reduce_mean axes=[0]", int32(x)), np.abs(x).sum(0) // count * [1, -1])


@pytest.mark.parametrize(
    "bounds",
    [(2**24 + 1, 2**24 + 4, 1), (-2 * 10**9, 2 * 10**9 + 1, 10**9), (2**31 - 1, 2**31 - 8, -3), (2**31 - 1, -9, 1)],
)
def test_range_of_large_integers(run, bounds):
    assert_equal(run("range", *map(int32, bounds)), list(range(*bounds)))
    assert_equal(run("range", *map(int32, bounds[:2]), np.int32(bounds[2])), list(range(*bounds)))


def test_range_longer_than_float32_can_count(tmp_path):
    text = """graph(%n: int32[]) { %zero = constant int32[] 0  %one = constant int32[] 1
      %r = range(%zero, %n, %one)  %y = reduce_max(%r, axes=[0])  return %y }"""
    forward = load(irc.compile(irc.ir.parse(text), "mnn", tmp_path / "m.mnn"))
    assert forward({"n": np.array(2**24 + 1)}) == [2**24]


def test_negative_index_into_an_axis_longer_than_float32_can_count(run):
    x = np.zeros(2**24 + 1, np.float32)
    x[-1] = 1
    assert run("gather", fed(x, shape="n"), int32(-1)) == 1


FLOAT_OPS = {
    "abs": np.abs,
    "sign": np.sign,
    "exp": np.exp,
    "expm1": np.expm1,
    "log1p": np.log1p,
    "relu": lambda x: np.maximum(x, 0),
    "clip low=-1, high=6": lambda x: x.clip(-1, 6),
    "leaky_relu alpha=0.5": lambda x: np.where(x < 0, x / 2, x),
}


@pytest.mark.parametrize("call", FLOAT_OPS)
def test_function_of_special_floats(run, call):
    np.testing.assert_allclose(run(call, fed(SPECIAL)), FLOAT_OPS[call](SPECIAL), rtol=1e-5, atol=1e-40)


@pytest.mark.parametrize("call", ["tanh", "sigmoid", "erf", "elu", "softplus", "hard_sigmoid alpha=0.2, beta=0.5"])
def test_activation_gives_nan_of_nan_only(run, call):
    assert_equal(np.isnan(run(call, fed(SPECIAL))), np.isnan(SPECIAL))


@pytest.mark.parametrize("name", ["max", "min"])
def test_extremes_pass_nan_on(run, name):
    extreme, rows = getattr(np, f"{name}imum"), np.float32([[1, NAN, 2], [NAN, 1, 2], [-INF, 1, INF]])
    assert_equal(run(name, fed(SPECIAL[:, None]), fed(SPECIAL)), extreme(SPECIAL[:, None], SPECIAL))
    assert_equal(run(name, fed(SPECIAL), np.float32(1)), extreme(SPECIAL, 1))
    assert_equal(run(f"reduce_{name} axes=[1]", fed(rows)), extreme.reduce(rows, 1))


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_large_and_masked_rows(run, axis):
    rows = np.float32([[100, 101, 90], [-200, -201, -INF], [-INF] * 3, [1, NAN, 2], [-3e38, -3e38, 0]] * 4)
    x = rows if axis else rows.T
    powers = np.exp(x - x.max(axis, keepdims=True))
    np.testing.assert_allclose(run(f"softmax axis={axis}", fed(x)), powers / powers.sum(axis, keepdims=True), atol=1e-4)


def test_max_pool_below_the_kernels_floor(run):
    x = np.float32([-INF, -INF, -3e38, -1e9, -(2**24) - 2, -(2**24), 1 - 2**24, -1e-30, 1e-30, 3e38, INF])
    pooled = run("max_pool window=[1, 2], strides=[1, 1]", fed(x.reshape(1, 1, -1, 1)))
    assert_equal(pooled.ravel(), x[1:])


@pytest.mark.parametrize("axes", [[0], [0, 2]])
@pytest.mark.parametrize(
    ("name", "dtype", "neutral"),
    [
        *(("max", "float32", -INF), ("min", "float32", INF), ("max", "int32", -(2**31)), ("min", "bool", 1)),
        *(("sum", "float32", 0), ("prod", "float32", 1), ("mean", "float32", NAN)),
    ],
)
def test_reduction_of_an_axis_that_turns_out_empty(run, name, dtype, neutral, axes):
    got = run(f"reduce_{name} axes={axes}", fed(np.zeros((0, 3, 4)), dtype, "n, 3, 4"))
    assert_equal(got, np.full((3,) if axes[1:] else (3, 4), neutral))


def test_padding_of_a_tensor_that_turns_out_empty(run):
    assert_equal(run("pad", fed(np.zeros((0, 2)), shape="n, 2"), ints([1, 0], [0, 0]), np.float32(-3)), [[-3, -3]])


@pytest.mark.parametrize(
    ("call", "shape", "declared"),
    [
        ("reduce_mean axes=[1, 2]", (1, 700, 900, 2), None),
        ("reduce_mean axes=[1, 2]", (1, 700, 900, 2), "1, h, w, 2"),
        ("reduce_mean axes=[0]", (630_000, 2), None),
        ("reduce_mean axes=[0]", (630_000, 2), "n, 2"),
        ("avg_pool window=[700, 900], strides=[1, 1]", (1, 700, 900, 2), None),
    ],
)
def test_long_sum_keeps_its_digits(run, call, shape, declared):
    x = np.random.default_rng(0).normal(100, 2, shape).astype(np.float32)
    got = run(call, fed(x, shape=declared))
    np.testing.assert_allclose(got.ravel(), x.reshape(-1, 2).mean(0, np.float64), rtol=1e-5)


@pytest.mark.parametrize("largest", ["true", "false"])
@pytest.mark.parametrize("k", [1, 17, 40])
@pytest.mark.parametrize("choices", [np.float32([-INF, -1, 0, 2, NAN]), LARGE[[0, 6, 7, 8]] - np.int32([0, 0, 1, 1])])
def test_top_k_takes_the_earlier_of_equals(run, choices, k, largest):
    ranks = np.random.default_rng(0).integers(len(choices), size=(3, 40))
    order = np.argsort(-ranks if largest == "true" else ranks, kind="stable")[:, :k]
    x = choices[ranks]
    values, indices = run(f"top_k axis=1, largest={largest}", fed(x, x.dtype, "n, m"), int32(k), results=2)
    assert_equal(indices, order)
    assert_equal(values, np.take_along_axis(x, order, 1))


@pytest.mark.parametrize("step", np.float32([0.01, 0.3, -0.03]))
def test_float_range_is_as_long_as_in_tensorflow(tmp_path, step):
    tf = pytest.importorskip("tensorflow")
    forward = load(irc.compile(op("range", fed(0), fed(1), step).module(), "mnn", tmp_path / "m.mnn"))
    for start in np.float32([0, 0.1, 5]):
        for stop in np.float32(start + np.arange(-2, 60, 3) * float(step)):
            (got,) = forward({"x0": np.array(start), "x1": np.array(stop)})
            want = tf.range(start, stop, step).numpy() if (stop - start) * step > 0 else np.zeros(0)
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, atol=1e-4)
