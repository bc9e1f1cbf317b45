from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

QVALUES, FLOATS = "%x: int8[2, 4]", "%x: float32[2, 4]"
PAIR = "%x: int8[2, 4], %z: int8[2, 4]"
GRID, OTHER_GRID, AMOUNTS = "f'0.5', s'3'", "f'0.25', s'3'", "i'[[0, 0], [1, 1]]'"


@rewrites(
    pad_with_the_zero_point=(
        QVALUES,
        f"%a = dequantize(%x, {GRID})  %y = pad(%a, {AMOUNTS})",
        f"%a = pad(%x, {AMOUNTS}, s'3')  %y = dequantize(%a, {GRID})",
    ),
    join_of_equal_grids=(
        PAIR,
        f"%a = dequantize(%x, {GRID})  %b = dequantize(%z, {GRID})  %y = concat(%a, %b, axis=0)",
        f"%a = concat(%x, %z, axis=0)  %y = dequantize(%a, {GRID})",
    ),
    join_of_unequal_grids=(
        PAIR,
        f"%a = dequantize(%x, {GRID})  %b = dequantize(%z, {OTHER_GRID})  %c = concat(%a, %b, axis=0)  "
        f"%y = quantize(%c, {GRID}, dtype=int8)",
        f"%a = dequantize(%z, {OTHER_GRID})  %b = quantize(%a, {GRID}, dtype=int8)  %y = concat(%x, %b, axis=0)",
    ),
    maximum_with_a_number_on_the_grid=(
        QVALUES,
        f"%a = dequantize(%x, {GRID})  %y = max(%a, f'1.5')",
        f"%a = max(%x, s'6')  %y = dequantize(%a, {GRID})",
    ),
    number_between_conversions=(
        QVALUES,
        f"%a = dequantize(%x, {GRID})  %b = mul(%a, f'-0.3')  %y = quantize(%b, {GRID}, dtype=int8)",
        f"%a = dequantize(%x, {GRID})  %c = dequantize(s'-1', f'0.3')  %b = mul(%a, %c)"
        f"%y = quantize(%b, {GRID}, dtype=int8)",
    ),
    index_of_the_largest=(QVALUES, f"%a = dequantize(%x, {GRID})  %y = argmax(%a, axis=1)", "%y = argmax(%x, axis=1)"),
)
def test_rewrites(before, after):
    check_pass("complete-groups", before, after)


@near_misses(
    number_off_the_grid=(QVALUES, f"%a = dequantize(%x, {GRID})  %y = max(%a, f'1.3')"),
    fill_beyond_the_qvalues=(QVALUES, f"%a = dequantize(%x, {GRID})  %y = pad(%a, {AMOUNTS}, f'-inf')"),
    negative_scale=(QVALUES, "%a = dequantize(%x, f'-0.5')  %y = reduce_max(%a, axes=[1])"),
    unequal_grids=(PAIR, f"%a = dequantize(%x, {GRID})  %b = dequantize(%z, {OTHER_GRID})  %y = max(%a, %b)"),
    floats_that_others_read=(
        FLOATS,
        f"%a = reduce_max(%x, axes=[1])  %y = quantize(%a, {GRID}, dtype=int8)",
        "%y, %a",
    ),
)
def test_near_misses(text):
    check_unchanged("complete-groups", text)
