from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
ROW = "%x: float32[n, 4], %z: float32[4]"


@rewrites(
    broadcast_anyway=(ROW, "%s = shape(%x)  %a = expand(%z, %s)  %y = add(%a, %x)", "%y = add(%z, %x)"),
    function_first=(
        ROW,
        "%s = shape(%x)  %a = expand(%z, %s)  %b = abs(%a)  %y = mul(%b, f'2')",
        "%s = shape(%x)  %a = abs(%z)  %b = mul(%a, f'2')  %y = expand(%b, %s)",
    ),
)
def test_rewrites(before, after):
    check_pass("sink-expands", before, after)


@near_misses(
    expand_that_widens_the_result=(ROW, "%s = shape(%x)  %a = expand(%z, %s)  %y = add(%a, %z)"),
    size_that_may_be_one=("%x: float32[n]", "%a = expand(f'1', i'[3]')  %y = add(%a, %x)"),
    shared_expand=(ROW, "%s = shape(%x)  %a = expand(%z, %s)  %y = abs(%a)", "%y, %a"),
)
def test_near_misses_stay(text):
    check_unchanged("sink-expands", text)
