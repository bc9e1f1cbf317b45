import numpy as np
import pytest

import irc
from irc.backends.mnn.net import EMITTERS
from irc.ir import UnsupportedError
from tests.support.cases.case_builder import fed, op
from tests.support.cases.edge_cases import EDGE_CASES
from tests.support.cases.op_cases import CASES, SPECIAL
from tests.support.conformance import never_written, parameters, refused_names
from tests.support.runtimes.mnn import check, load
from tests.support.tflite.models import with_static_inputs

REFUSED = refused_names("mnn/refused.txt")


def has_empty_output(module):
    return any(0 in (value.type.shape or ()) for value in module.outputs.values())


def is_defined(case):
    """MNN cannot be fed integers beyond 32 bits."""
    return not any(x.dtype == np.int64 and (x != x.astype(np.int32)).any() for x in case.inputs.values())


@pytest.mark.parametrize("case", [item for item in parameters(every=3) if is_defined(*item.values)])
def test_case_runs_on_mnn(case, tmp_path):
    if case.name in REFUSED:
        with pytest.raises(UnsupportedError):
            irc.compile(case.module(), "mnn", tmp_path / "m.mnn", level=0)
        return
    forward = load(irc.compile(case.module(), "mnn", tmp_path / "m.mnn", level=0))
    for feeds in map(case.feeds, (0, 1)):
        check(case, forward(feeds), feeds)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [case for case in CASES if is_defined(case) and case.name not in REFUSED],
    ids=lambda case: case.name,
)
def test_case_runs_static_and_optimised(case, tmp_path):
    feeds = case.feeds()
    module = irc.optimize(with_static_inputs(case.module(), feeds))
    if has_empty_output(module):
        pytest.skip("MNN cannot hand over an empty output")
    check(case, load(irc.compile(module, "mnn", tmp_path / "m"))(feeds), feeds)


def test_every_legal_op_is_run():
    # No shared case has one slope per channel of an image; test_net runs that.
    # Conversions are written only beside int8 layers, which test_quantized runs.
    assert never_written(EMITTERS, "mnn", REFUSED) == ["dequantize", "prelu", "quantize"]


COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
EXTREMES = [-(2**31), -(2**24) - 1, -(2**24), 0, 2**31 - 1]
EDGES = [
    op("argmax axis=0", fed([2**24, 2**24 + 1, -5], "int32")),
    op("top_k axis=0, largest=false", fed([7, -2, 2**24 + 1, 2**24], "int32"), np.int64(3), results=2),
    op("cast dtype=int8", fed([127, 128, -129, 300], "int32")),
    *(op(name, fed(SPECIAL), fed(other)) for name in COMPARISONS for other in (-1, np.transpose([SPECIAL]))),
    *(op(name, fed(EXTREMES, "int32"), fed(np.transpose([EXTREMES]), "int32")) for name in COMPARISONS),
    op("where", "bool[3]", "float32[2, 3]", "float32[2, 1]"),
    op("where", "bool[2, 3]", "float32[3]", "float32[2, 1]"),
]


@pytest.mark.parametrize("case", EDGES, ids=lambda case: case.name)
def test_edge_of_a_kernel(case, tmp_path):
    feeds = case.feeds()
    check(case, load(irc.compile(case.module(), "mnn", tmp_path / "m.mnn", level=0))(feeds), feeds)


REFUSED_EDGES = {
    "pow--int64[4]-int64[4]",
    "pow--int64[3,1]-int64[4]",
    "reduce_mean-axes=[0]-uint32[2]",
    "identity--uint64[1]",
    "scatter_nd-reduction=add-int64[4,2]-int64[none,1]-int64[none,2]",
    "scatter_nd-reduction=mul-int64[4,2]-int64[none,1]-int64[none,2]",
    "transpose-perm=[8,6,4,2,0,7,5,3,1]-int64[2,2,2,2,n,2,2,2,3]",
    "expand--float32[2,1,n,1,2,1]-=",
    "reduce_sum-axes=[1]-int64[2,m]",
    "reduce_prod-axes=[1]-int64[2,m]",
}


@pytest.mark.parametrize("case", [case for case in EDGE_CASES if is_defined(case)], ids=lambda case: case.name)
def test_edge_of_other_runtimes(case, tmp_path):
    if case.name in REFUSED_EDGES:
        with pytest.raises(UnsupportedError):
            irc.compile(case.module(), "mnn", tmp_path / "m.mnn", level=0)
        return
    feeds = case.feeds()
    check(case, load(irc.compile(case.module(), "mnn", tmp_path / "m.mnn", level=0))(feeds), feeds)


def test_cast_to_float16_rounds_exactly(tmp_path):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), np.float32([65519, 65520, 1e38, np.inf, np.nan])])
    case = op("cast dtype=float16", fed([x, -x]))
    (got,) = load(irc.compile(case.module(), "mnn", tmp_path / "m.mnn"))(case.feeds())
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(got, np.float16([x, -x]))
