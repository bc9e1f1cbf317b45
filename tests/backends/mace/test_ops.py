import itertools

import numpy as np
import pytest

import irc
from irc.api import build_pipeline
from irc.backends.base import find_backend
from irc.backends.mace.graph import EMITTERS
from irc.ir import UnsupportedError
from tests.support.cases.case_builder import Case, fed, ints, op, weights
from tests.support.cases.op_cases import CASES
from tests.support.conformance import parameters, refused_names
from tests.support.runtimes.mace import MACE_RUN, forward, needs_mace, read
from tests.support.tflite.models import with_static_inputs

# Of the cases whose inputs and outputs are all float32 tensors with elements.
REFUSED = refused_names("mace/refused.txt")


def static(case):
    return with_static_inputs(case.module(), case.feeds())


def is_accepted(case):
    if case.name in REFUSED:
        return False
    if not all(getattr(x, "dtype", None) == np.float32 and x.size for x in case.feeds().values()):
        return False
    return all(y.dtype == "float32" and 0 not in (y.type.shape or ()) for y in static(case).body.results)


def compiled(case, folder, level=0):
    return irc.compile(static(case), "mace", folder / "model", level=level)


@pytest.mark.parametrize("case", list(parameters(every=5)))
def test_case_is_well_formed_or_refused(case, tmp_path):
    if any(isinstance(x, list) for x in case.feeds().values()):
        with pytest.raises(UnsupportedError):
            irc.compile(case.module(), "mace", tmp_path / "model")
    elif not is_accepted(case):
        with pytest.raises(UnsupportedError):
            compiled(case, tmp_path)
    else:
        read(compiled(case, tmp_path))


@needs_mace
@pytest.mark.parametrize("level", [0, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", CASES if MACE_RUN else CASES[:1], ids=lambda case: case.name)
def test_case_runs_on_mace(case, level, tmp_path):
    if not is_accepted(case):
        pytest.skip("refused")
    case.check(forward(compiled(case, tmp_path, level), case.feeds()), case.feeds())


def test_every_legal_op_is_run():
    missing, steps = set(EMITTERS), build_pipeline(find_backend("mace", level=0), 0)
    for case in (*CASES, *EDGES):
        if case.op_names & {kind.name for kind in missing} and is_accepted(case):
            missing -= {type(node.op) for node in irc.optimize(static(case), passes=steps).walk()}
    assert missing == set()


IMAGE = "float32[2, 3, 4, 5]"
BROADCAST = [(), (1,), (5,), (4, 5), (4, 1), (3, 1, 1), (3, 4, 5), (1, 3, 1, 1), (2, 3, 1, 1), (2, 3, 4, 5)]
FIRST = 'layout="channels_first"'
PADS = [f"pads=[[{a}, {b}], [{b}, {a}]]" for a, b in itertools.product(range(3), repeat=2)]
EDGES = [
    *(op(name, IMAGE, weights(*shape) + np.float32(2)) for name in ("sub", "div") for shape in BROADCAST),
    *(op(name, weights(*shape) + np.float32(2), IMAGE) for name in ("sub", "pow") for shape in BROADCAST),
    *(op("sub", f"float32{list(shape)}", IMAGE) for shape in BROADCAST),
    op("sub", "float32[1, 3, 1, 1]", "float32[]"),
    op("concat axis=3", weights(2, 3, 4, 2), IMAGE),
    op("matmul", weights(2, 1, 2, 4), IMAGE),
    op("matmul", "float32[1, 4]", IMAGE),
    op("matmul", IMAGE, "float32[5, 1]"),
    op("prelu", IMAGE, weights(3, 1, 1)),
    op("exp", fed([-np.inf, -200, -80, 0, 80, 100])),
    op("softplus", fed([-200, -10, 0, 10, 200])),
    op("log_softmax axis=0", fed([[-300, 2], [0, 1], [300, -np.inf]])),
    *(op(f"softmax axis={axis}", IMAGE) for axis in range(4)),
    *(op(f"reduce_max axes={list(axes)}", "float32[2, 1, 4, 5]") for axes in itertools.combinations(range(4), 2)),
    *(op(f"transpose perm={list(perm)}", "float32[2, 3, 4, 3]") for perm in itertools.permutations(range(4))),
    *(op(f"transpose perm={list(perm)}", "float32[2, 3, 4]") for perm in itertools.permutations(range(3))),
    op("transpose perm=[3, 4, 1, 0, 2]", "float32[2, 3, 1, 4, 5]"),
    op('pad mode="reflect"', "float32[2, 3, 2, 4, 3]", ints(1, 0, 0, 2, 0, 0, 1, 1, 2, 0).reshape(5, 2)),
    *(
        op(f"conv {FIRST}, groups={groups}, strides=[2, 3], {pads}", IMAGE, weights(6, 3 // groups, 3, 3))
        for pads in PADS
        for groups in (1, 3)
    ),
    *(
        op(f"{pool} {FIRST}, window=[3, 3], strides=[2, 3], ceil_mode={ceil}, {pads}{extra}", IMAGE)
        for pads in PADS
        for ceil in ("true", "false")
        for pool, extra in (("max_pool", ""), ("avg_pool", ""), ("avg_pool", ", count_pads=true"))
    ),
    op(f"max_pool {FIRST}, window=[4, 5], strides=[4, 5], pads=[[1, 1], [1, 1]]", IMAGE),
    Case(
        "outputs-that-are-read-again",
        """graph(%x: float32[2, 3]) {
            %a = tanh(%x) %b = sigmoid(%x) %flat = unsqueeze(%b, axes=[0])
            %c = mul(%a, %a) %d = add(%c, %x) %e = tanh(%d) %f = sub(%e, %d)
            %k = constant float32[1, 2, 1, 2] [1, 2, 3, 4]
            return %a, %flat, %f, %f as "again", %x, %k }""",
    ),
    Case(
        "an-image-read-in-both-layouts",
        """graph(%x: float32[2, 4, 5, 3]) {
            %pooled = max_pool(%x, window=[2, 2], strides=[1, 1]) %y = softmax(%x, axis=2) return %pooled, %y, %x }""",
    ),
]


@needs_mace
@pytest.mark.parametrize("case", EDGES if MACE_RUN else EDGES[:1], ids=lambda case: case.name)
def test_edge_of_a_kernel(case, tmp_path):
    report = compiled(case, tmp_path)
    read(report)
    case.check(forward(report, case.feeds()), case.feeds())


def _written(case, folder):
    report = irc.compile(case.module(), "mace", folder / "m")
    return report, read(report)


@pytest.mark.parametrize("call", ["reduce_mean axes=[1, 2]", "avg_pool window=[700, 900], strides=[1, 1]"])
def test_long_sum_is_taken_in_two_steps(call, tmp_path):
    x = np.random.default_rng(0).normal(100, 2, (1, 700, 900, 2)).astype(np.float32)
    report, net = _written(op(call, fed(x)), tmp_path)
    assert sum(operator.type in ("Reduce", "Pooling") for operator in net.op) == 2
    if MACE_RUN:
        (got,) = forward(report, {"x0": x})
        np.testing.assert_allclose(got.ravel(), x.mean((0, 1, 2), np.float64), rtol=1e-5)


def test_max_pool_keeps_minus_infinity(tmp_path):
    x = np.float32([-np.inf, -np.inf, np.finfo(np.float32).min, 1]).reshape(1, 1, 1, 4)
    report, net = _written(op('max_pool layout="channels_first", window=[1, 2], strides=[1, 1]', fed(x)), tmp_path)
    assert [operator.type for operator in net.op] == ["Eltwise", "Pooling", "Eltwise"]
    if MACE_RUN:
        (got,) = forward(report, {"x0": x})
        np.testing.assert_array_equal(got, x[..., 1:])
