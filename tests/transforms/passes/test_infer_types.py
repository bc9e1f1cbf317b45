from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"


@rewrites(
    vague_size=(
        X,
        "%a = neg(%x) : float32[n, k]  %y = concat(%a, %a, axis=1)",
        "%a = neg(%x)  %y = concat(%a, %a, axis=1)",
    ),
    through_contents=(
        X,
        "%a = neg(%x) : float32[n, k]  %s = shape(%a)  %y = expand(f'1', %s)",
        "%a = neg(%x)  %s = shape(%a)  %y = expand(f'1', %s)",
    ),
)
def test_rewrites(before, after):
    check_pass("infer-types", before, after)


@near_misses(
    declared_size_that_says_more=("%x: float32[n]", "%y = neg(%x) : float32[5]"),
    size_from_data=(X, "%y = nonzero(%x)"),
)
def test_near_misses_stay(text):
    check_unchanged("infer-types", text)
