from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

QVALUES, FLOATS = "%x: uint8[1, 8, 2]", "%x: float32[n, 6]"
GRID, POSITIVE, OTHER = "f'0.1', u'7'", "f'0.02', u'0'", "f'0.2', u'7'"
POOL = "window=[2], strides=[2]"


def quantize(x, grid=GRID):
    return f"quantize({x}, {grid}, dtype=uint8)"


@rewrites(
    round_trip=(QVALUES, f"%a = dequantize(%x, {GRID})  %y = {quantize('%a')}", "%x"),
    implied_clamp=(
        FLOATS,
        f"%a = clip(%x, low=0, high=6)  %y = {quantize('%a', POSITIVE)}",
        f"%y = {quantize('%x', POSITIVE)}",
    ),
    idle_clamp=(QVALUES, f"%a = dequantize(%x, {POSITIVE})  %y = relu(%a)", f"%y = dequantize(%x, {POSITIVE})"),
    clamp_between_pairs=(
        FLOATS,
        f"""%q = {quantize("%x")}  %a = dequantize(%q, {GRID})
            %b = clip(%a, low=-0.33, high=0.5)  %y = {quantize("%b")}""",
        f"%a = clip(%x, low=-0.33, high=0.5)  %y = {quantize('%a')}",
    ),
    implied_pair=(
        QVALUES,
        f"%a = dequantize(%x, {GRID})  %p = max_pool(%a, {POOL})  %t = tanh(%p)  %y = {quantize('%t', OTHER)}",
        f"""%a = dequantize(%x, {GRID})  %p = max_pool(%a, {POOL})  %q = {quantize("%p")}  %b = dequantize(%q, {GRID})
            %t = tanh(%b)  %y = {quantize("%t", OTHER)}""",
    ),
)
def test_rewrites(before, after):
    check_pass("merge-quantization", before, after)


@near_misses(
    other_scale=(QVALUES, f"%a = dequantize(%x, {GRID})  %y = {quantize('%a', OTHER)}"),
    other_dtype=(QVALUES, f"%a = dequantize(%x, {GRID})  %y = quantize(%a, f'0.1', s'7', dtype=int8)"),
    overflow=(QVALUES, "%a = dequantize(%x, f'1e37')  %y = quantize(%a, f'1e37', dtype=uint8)"),
    clamp_inside_the_range=(FLOATS, f"%a = clip(%x, low=0, high=5)  %y = {quantize('%a', POSITIVE)}"),
    negative_qvalues=(QVALUES, f"%a = dequantize(%x, {GRID})  %y = relu(%a)"),
    clamp_between_other_pairs=(
        FLOATS,
        f"%q = {quantize('%x', OTHER)}  %a = dequantize(%q, {OTHER})  %b = relu(%a)  %y = {quantize('%b')}",
    ),
    mean_leaves_the_grid=(
        QVALUES,
        f"%a = dequantize(%x, {GRID})  %p = avg_pool(%a, {POOL})  %t = tanh(%p)  %y = {quantize('%t')}",
    ),
)
def test_near_misses(text):
    check_unchanged("merge-quantization", text)
