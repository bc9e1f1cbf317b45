from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

QVALUES, FLOATS = "%x: uint8[n, 6]", "%x: float32[n, 6]"
GRID = "f'0.1', u'7'"
ROWS = "dequantize(s'[[1, 2, 3, 4], [5, 6, 7, 8]]', f'[0.5, 2]', s'[1, -1]', axis=0)"


@rewrites(
    transposed_weights=(
        "",
        f"%w = {ROWS}  %y = transpose(%w, perm=[1, 0])",
        "%y = dequantize(s'[[1, 5], [2, 6], [3, 7], [4, 8]]', f'[0.5, 2]', s'[1, -1]', axis=1)",
    ),
    reshaped_weights=(
        "",
        f"%w = {ROWS}  %y = reshape(%w, i'[1, 4, 2]')",
        "%y = dequantize(s'[[[1, 2], [3, 4], [5, 6], [7, 8]]]', f'[0.5, 0.5, 2, 2]', s'[1, 1, -1, -1]', axis=1)",
    ),
    merged_channels=(
        "",
        "%w = dequantize(s'[[1, 2], [3, 4]]', f'[0.5, 2]', axis=1)  %y = reshape(%w, i'[4]')",
        "%y = dequantize(s'[1, 2, 3, 4]', f'[0.5, 2, 0.5, 2]')",
    ),
    sliced_weights=(
        "",
        f"%w = {ROWS}  %y = slice(%w, i'[1, 1]', i'[2, 3]', axes=[0, 1], steps=[1, 1])",
        "%y = dequantize(s'[[6, 7]]', f'2', s'-1')",
    ),
    before_dequantize=(
        QVALUES,
        f"%a = dequantize(%x, {GRID})  %b = transpose(%a, perm=[1, 0])  %y = unsqueeze(%b, axes=[0])",
        f"%a = transpose(%x, perm=[1, 0])  %b = unsqueeze(%a, axes=[0])  %y = dequantize(%b, {GRID})",
    ),
    after_quantize=(
        FLOATS,
        f"%a = transpose(%x, perm=[1, 0])  %b = relu(%a)  %y = quantize(%b, {GRID}, dtype=uint8)",
        f"%a = relu(%x)  %b = quantize(%a, {GRID}, dtype=uint8)  %y = transpose(%b, perm=[1, 0])",
    ),
)
def test_rewrites(before, after):
    check_pass("move-quantized", before, after)


@near_misses(
    channels_over_two_axes=("", "%w = dequantize(s'[1, 2, 3, 4]', f'[1, 2, 3, 4]')  %y = reshape(%w, i'[2, 2]')"),
    scales_of_an_activation=(QVALUES, "%a = dequantize(%x, w'6', axis=1)  %y = reshape(%a, i'[-1]')"),
    floats_are_read_too=(FLOATS, f"%a = transpose(%x, perm=[1, 0])  %y = quantize(%a, {GRID}, dtype=uint8)", "%y, %a"),
    slice_of_an_input=(
        FLOATS,
        f"%a = slice(%x, i'[0]', i'[1]', axes=[1], steps=[1])  %y = quantize(%a, {GRID}, dtype=uint8)",
    ),
)
def test_near_misses(text):
    check_unchanged("move-quantized", text)
