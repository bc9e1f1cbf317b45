from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites


@rewrites(
    taps_in_the_padding=(
        "%x: float32[n, 2, 1]",
        "%w = constant float32[5, 1, 1] [1, 2, 3, 4, 5]  %y = conv(%x, %w, strides=[1], pads=[[2, 2]])",
        "%w = constant float32[3, 1, 1] [2, 3, 4]  %y = conv(%x, %w, strides=[1], pads=[[1, 1]])",
    ),
    transposed=(
        "%x: float32[1, 5, 1]",
        "%w = constant float32[4, 1, 1] [1, 2, 3, 4]  %y = conv_transpose(%x, %w, strides=[2])",
        """%w = constant float32[2, 1, 2] [3, 4, 1, 2]
           %a = conv(%x, %w, strides=[1], pads=[[1, 1]])
           %y = reshape(%a, i'[1, 12, 1]')""",
    ),
)
def test_rewrites(before, after):
    check_pass("prepare-numpy", before, after)


@near_misses(
    every_tap_meets_data=("%x: float32[n, 3, 1]", "%y = conv(%x, w'5, 1, 1', strides=[1], pads=[[2, 2]])"),
    unknown_length=("%x: float32[1, n, 1]", "%y = conv(%x, w'5, 1, 1', strides=[1], pads=[[2, 2]])"),
    dilated_transposed=("%x: float32[1, 5, 1]", "%y = conv_transpose(%x, w'3, 1, 1', strides=[2], dilations=[2])"),
)
def test_near_misses_stay(text):
    check_unchanged("prepare-numpy", text)
