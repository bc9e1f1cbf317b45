from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

LINE = "%x: float32[1, n, 2]"
SPACE = "i'[[0, 0], [1, 1], [0, 0]]'"


@rewrites(
    conv=(
        LINE,
        f"%a = pad(%x, {SPACE})  %y = conv(%a, w'3, 2, 1', strides=[2], pads=[[0, 1]])",
        "%y = conv(%x, w'3, 2, 1', strides=[2], pads=[[1, 2]])",
    ),
    max_pool=(
        LINE,
        f"%a = pad(%x, {SPACE}, f'-inf')  %y = max_pool(%a, window=[3], strides=[2])",
        "%y = max_pool(%x, window=[3], strides=[2], pads=[[1, 1]])",
    ),
    zeros_after_relu=(
        LINE,
        f"%r = relu(%x)  %a = pad(%r, {SPACE})  %y = max_pool(%a, window=[3], strides=[2])",
        "%r = relu(%x)  %y = max_pool(%r, window=[3], strides=[2], pads=[[1, 1]])",
    ),
    avg_pool=(
        LINE,
        f"%a = pad(%x, {SPACE})  %y = avg_pool(%a, window=[2], strides=[1])",
        "%y = avg_pool(%x, window=[2], strides=[1], pads=[[1, 1]], count_pads=true)",
    ),
    through_an_unsqueeze=(
        LINE,
        f"%a = pad(%x, {SPACE})  %b = unsqueeze(%a, axes=[1])  %y = conv(%b, w'1, 3, 2, 1', strides=[1, 1])",
        "%b = unsqueeze(%x, axes=[1])  %y = conv(%b, w'1, 3, 2, 1', strides=[1, 1], pads=[[0, 0], [1, 1]])",
    ),
)
def test_rewrites(before, after):
    check_pass("fold-padding", before, after)


@near_misses(
    zeros_before_max_pool=(LINE, f"%a = pad(%x, {SPACE})  %y = max_pool(%a, window=[3], strides=[2])"),
    reflection=(
        LINE,
        f"""%a = pad(%x, {SPACE}, mode="reflect")
           %y = conv(%a, w'3, 2, 1', strides=[1])""",
    ),
    other_fill=(LINE, f"%a = pad(%x, {SPACE}, f'1')  %y = conv(%a, w'3, 2, 1', strides=[1])"),
    channels=(LINE, "%a = pad(%x, i'[[0, 0], [0, 0], [1, 0]]')  %y = conv(%a, w'3, 3, 1', strides=[1])"),
    negative_amount=(LINE, "%a = pad(%x, i'[[0, 0], [-1, 1], [0, 0]]')  %y = conv(%a, w'3, 2, 1', strides=[1])"),
    ceil_mode=(LINE, f"%a = pad(%x, {SPACE})  %y = avg_pool(%a, window=[3], strides=[2], ceil_mode=true)"),
    uncounted_pads=(LINE, f"%a = pad(%x, {SPACE})  %y = avg_pool(%a, window=[3], strides=[1], pads=[[1, 0]])"),
)
def test_near_misses_stay(text):
    check_unchanged("fold-padding", text)


QVALUES, GRID = "%x: uint8[1, n, 2]", "f'0.1', u'7'"
CONVOLVE = "conv(%d, w'3, 2, 1', strides=[1]"
FOLDED = f"%d = dequantize(%x, {GRID})  %y = {CONVOLVE}, pads=[[1, 1]])"


@rewrites(
    padded_qvalues=(QVALUES, f"%a = pad(%x, {SPACE}, u'7')  %d = dequantize(%a, {GRID})  %y = {CONVOLVE})", FOLDED),
    through_a_pair=(
        LINE,
        f"%a = pad(%x, {SPACE})  %q = quantize(%a, {GRID}, dtype=uint8)  %d = dequantize(%q, {GRID})  %y = {CONVOLVE})",
        f"%q = quantize(%x, {GRID}, dtype=uint8)  {FOLDED.replace('%x', '%q')}",
    ),
)
def test_quantised_rewrites(before, after):
    check_pass("fold-padding", before, after)


@near_misses(
    qvalue_zero_is_not_zero=(QVALUES, f"%a = pad(%x, {SPACE})  %d = dequantize(%a, {GRID})  %y = {CONVOLVE})"),
    zero_point_may_win_a_pool=(
        QVALUES,
        f"%a = pad(%x, {SPACE}, u'7')  %d = dequantize(%a, {GRID})  %y = max_pool(%d, window=[3], strides=[2])",
    ),
)
def test_quantised_near_misses(text):
    check_unchanged("fold-padding", text)
