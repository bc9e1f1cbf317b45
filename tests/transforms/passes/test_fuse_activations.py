from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"


@rewrites(
    relu=(X, "%a = dense(%x, w'4, 2')  %y = relu(%a)", """%y = dense(%x, w'4, 2', activation="relu")"""),
    relu6=(
        "%x: float32[1, n, 2]",
        "%a = conv(%x, w'1, 2, 2', strides=[1])  %y = clip(%a, low=0, high=6)",
        """%y = conv(%x, w'1, 2, 2', strides=[1], activation="relu6")""",
    ),
    through_a_reshape=(
        X,
        "%a = dense(%x, w'4, 2')  %b = reshape(%a, i'[-1]')  %y = relu(%b)",
        """%a = dense(%x, w'4, 2', activation="relu")
           %y = reshape(%a, i'[-1]')""",
    ),
)
def test_rewrites(before, after):
    check_pass("fuse-activations", before, after)


@near_misses(
    other_bounds=(X, "%a = dense(%x, w'4, 2')  %y = clip(%a, low=0, high=5)"),
    result_read_twice=(X, "%a = dense(%x, w'4, 2')  %y = relu(%a)", "%y, %a"),
    already_fused=(
        X,
        """%a = dense(%x, w'4, 2', activation="relu6")
           %y = relu(%a)""",
    ),
    integer_conv=(
        "%x: uint8[1, n, 1]",
        "%w = constant int8[1, 1, 1] -3  %a = conv_integer(%x, %w, strides=[1])  %y = relu(%a)",
    ),
)
def test_near_misses_stay(text):
    check_unchanged("fuse-activations", text)
