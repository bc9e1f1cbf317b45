import numpy as np
import pytest

import irc
from irc.ir import parse
from irc.runtime.interpreter import run
from irc.testing import check_pass, check_unchanged
from tests.support.kernels import normal
from tests.support.passes import near_misses, rewrites

QKV = "%q: float32[2, n, 4], %k: float32[2, m, 4], %v: float32[2, m, 3], %mask: float32[m], %keep: bool[n, m]"
SCORES = "%t = transpose(%k, perm=[0, 2, 1])  %s = matmul(%q, %t)"
PROJECTIONS = "%q = dense(%x, w'4, 2')  %k = dense(%x, w'4, 2')  %v = dense(%x, w'4, 3')"
REST = "%p = softmax(%l, axis=2)  %y = matmul(%p, %v)"
GUARD = "%p = softmax(%s, axis=2)  %n = is_nan(%p)  %g = where(%n, f'{}', %p)  %y = matmul(%g, %v)"


@rewrites(
    guarded_against_nan=(
        QKV,
        f"{SCORES}  {GUARD.format(0)}",
        "%y = attention(%q, %k, %v, scale=1, zero_nan_rows=true)",
    ),
    capped=(
        QKV,
        f"{SCORES}  %d = div(%s, f'8')  %h = tanh(%d)  %c = mul(%h, f'2')  %l = add(%c, %mask)  {REST}",
        "%y = attention(%q, %k, %v, %mask, scale=0.25, softcap=2)",
    ),
    scaled_and_masked=(
        QKV,
        f"{SCORES}  %d = div(%s, f'2')  %l = add(%mask, %d)  {REST}",
        "%y = attention(%q, %k, %v, %mask, scale=0.5)",
    ),
    scales_on_query_and_key=(
        QKV,
        f"""%a = mul(%q, f'0.5')
           %t = transpose(%k, perm=[0, 2, 1])
           %b = mul(%t, f'0.5')
           %l = matmul(%a, %b)
           {REST}""",
        "%y = attention(%q, %k, %v, scale=0.25)",
    ),
    filled_with_the_lowest_float=(
        "%x: float32[2, n, 4], %keep: bool[n, n]",
        f"{PROJECTIONS}  {SCORES}  %l = where(%keep, %s, f'-3e38')  {REST}",
        f"{PROJECTIONS}  %w = where(%keep, f'0', f'-3e38')  %y = attention(%q, %k, %v, %w, scale=1)",
    ),
)
def test_rewrites(before, after):
    check_pass("recognize-attention", before, after)


@near_misses(
    nan_replaced_by_another_number=(QKV, f"{SCORES}  {GUARD.format(1)}"),
    unguarded_weights_are_an_output=(QKV, f"{SCORES}  {GUARD.format(0)}", "%y, %p"),
    softmax_over_the_queries=(QKV, f"{SCORES}  %p = softmax(%s, axis=1)  %y = matmul(%p, %v)"),
    weights_are_an_output=(QKV, f"{SCORES}  %l = div(%s, f'2')  {REST}", "%y, %p"),
    mask_that_widens_the_scores=(
        "%q: float32[1, 1, 4], %t: float32[1, 4, 2], %v: float32[1, 2, 3]",
        f"%s = matmul(%q, %t)  %l = add(%s, w'5, 2')  {REST}",
    ),
    filled_with_a_moderate_number=(
        "%x: float32[2, n, 4], %keep: bool[n, n]",
        f"{PROJECTIONS}  {SCORES}  %l = where(%keep, %s, f'-10000')  {REST}",
    ),
    fill_that_may_hide_a_nan_in_the_keys=(QKV, f"{SCORES}  %l = where(%keep, %s, f'-3e38')  {REST}"),
)
def test_near_misses_stay(text):
    check_unchanged("recognize-attention", text)


@pytest.mark.parametrize(("queries", "keys"), [(3, 5), (1, 5), (3, 1)])
@pytest.mark.parametrize("weights", ["%g", "%p"], ids=["guarded", "plain"])
def test_a_mask_whose_sizes_are_in_doubt(queries, keys, weights):
    text = """graph(%q: float32[2, n, 4], %t: float32[2, 4, m], %v: float32[2, j, 3], %mask: float32[1, i, j]) {
        %zero = constant float32[] 0.0
        %s = matmul(%q, %t)  %l = add(%s, %mask)  %p = softmax(%l, axis=2)
        %n = is_nan(%p)  %g = where(%n, %zero, %p)  %y = matmul(%g, %v)
        return %y
    }"""
    module = parse(text.replace("matmul(%g", f"matmul({weights}"))
    feeds = {"q": normal(2, queries, 4), "t": normal(2, 4, keys), "v": normal(2, 5, 3), "mask": normal(1, 3, 5)}
    result = irc.optimize(module)
    assert "attention" in [node.op.name for node in result.walk()]
    np.testing.assert_allclose(run(result, feeds)["y"], run(module, feeds)["y"], atol=1e-6)
