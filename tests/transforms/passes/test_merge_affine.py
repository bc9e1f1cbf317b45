from irc.testing import check_pass, check_unchanged
from tests.support.passes import graph, near_misses, rewrites

X = "%x: float32[n, 4]"


@rewrites(
    scales=(X, "%a = mul(%x, f'3')  %y = div(%a, f'4')", "%y = mul(%x, f'0.75')"),
    scales_that_cancel=(X, "%a = mul(%x, f'6')  %y = mul(%a, f'1 / 6')", "%x"),
    shifts=(X, "%a = add(%x, f'[1, 2, 3, 4]')  %y = sub(%a, f'1')", "%y = add(%x, f'[0, 1, 2, 3]')"),
    three_steps=(
        X,
        "%a = mul(%x, f'2')  %b = sub(f'1', %a)  %y = mul(%b, f'3')",
        "%a = mul(%x, f'-6')  %y = add(%a, f'3')",
    ),
)
def test_rewrites(before, after):
    check_pass("merge-affine", before, after)


@near_misses(
    rounded_down=("%x: float32[n]", "%a = mul(%x, f'7')  %b = div(%a, f'41')  %y = floor(%b)"),
    nothing_to_save=(X, "%a = add(%x, f'1')  %y = mul(%a, f'2')"),
    rounding_by_a_large_shift=(X, "%a = add(%x, f'12582912')  %y = sub(%a, f'12582912')"),
    overflow_on_the_way=(X, "%a = mul(%x, f'1e30')  %y = mul(%a, f'1e-30')"),
    shared_step=(X, "%a = mul(%x, f'3')  %y = mul(%a, f'4')", "%y, %a"),
    constant_numerator=(X, "%a = mul(%x, f'3')  %y = div(f'4', %a)"),
    outer_product=("%x: float32[2, 2]", "%a = mul(%x, f'[2, 3]')  %y = mul(%a, f'[[2], [3]]')"),
    half_precision=("%x: float16[n]", "%a = mul(%x, h'300')  %y = mul(%a, h'300')"),
)
def test_near_misses_stay(text):
    check_unchanged("merge-affine", text)


def test_steps_that_merge_with_none_stay_in_their_place():
    before = "%a = mul(%x, f'2')  %b = mul(%a, f'3')  %c = div(f'1', %b)  %d = neg(%c)  %y = mul(%d, f'2')"
    after = "%a = mul(%x, f'6')  %b = div(f'1', %a)  %y = mul(%b, f'-2')"
    check_pass("merge-affine", graph(X, before), graph(X, after))
