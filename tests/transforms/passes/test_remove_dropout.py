import pytest

from irc.testing import check_pass, check_unchanged
from tests.support.passes import graph, near_misses, rewrites

X = "%x: float32[n, 4]"
NOISE = '%s = shape(%x)  %r = random(%s, distribution="uniform")'


@rewrites(
    floor_of_one_more=(X, f"{NOISE}  %a = add(f'1', %r)  %y = floor(%a)", "%s = shape(%x)  %y = expand(f'1', %s)"),
    at_least_zero=(X, f"{NOISE}  %y = greater_equal(%r, f'0')", "%s = shape(%x)  %y = expand(b'true', %s)"),
    below_zero=(X, f"{NOISE}  %y = less(%r, f'0')", "%s = shape(%x)  %y = expand(b'false', %s)"),
)
def test_rewrites(before, after):
    check_pass("remove-dropout", before, after)


@near_misses(
    keeps_some=(X, f"{NOISE}  %a = add(%r, f'0.9')  %y = floor(%a)"),
    drops_some=(X, f"{NOISE}  %y = greater_equal(%r, f'0.1')"),
    normal_noise=(
        X,
        """%r = random(i'[4]', distribution="normal")
           %y = greater_equal(%r, f'0')""",
    ),
)
def test_near_misses_stay(text):
    check_unchanged("remove-dropout", text)


@pytest.mark.parametrize(
    "masking",
    [
        "%a = add(%r, f'1')  %m = floor(%a)  %d = div(%x, f'1')  %y = mul(%d, %m)",
        "%k = greater_equal(%r, f'0')  %m = cast(%k, dtype=float32)  %y = mul(%x, %m)",
        "%k = greater_equal(%r, f'0')  %y = where(%k, %x, f'0')",
    ],
)
def test_the_pipeline_leaves_nothing_of_it(masking):
    check_pass("default", graph(X, f"{NOISE}  {masking}"), graph(X, "", '%x as "y"'))
