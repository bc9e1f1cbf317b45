from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
XZ = "%x: float32[n, 4], %z: float32[n, 4]"
FLAG = "%x: float32[n, 4], %c: bool[]"


@rewrites(
    chains=(
        X,
        "%a = neg(%x)  %b = neg(%x)  %c = exp(%a)  %d = exp(%b)  %y = sub(%c, %d)",
        "%a = neg(%x)  %c = exp(%a)  %y = sub(%c, %c)",
    ),
    commuted=(XZ, "%a = mul(%x, %z)  %b = mul(%z, %x)  %y = sub(%a, %b)", "%a = mul(%x, %z)  %y = sub(%a, %a)"),
    equal_constants=(
        X,
        "%a = mul(%x, w'4')  %b = mul(%x, w'4')  %y = sub(%a, %b)",
        "%a = mul(%x, w'4')  %y = sub(%a, %a)",
    ),
    from_outside_a_branch=(
        FLAG,
        "%a = neg(%x)  %y = if(%c) { %b = neg(%x) yield %b } { yield %a }",
        "%a = neg(%x)  %y = if(%c) { yield %a } { yield %a }",
    ),
)
def test_rewrites(before, after):
    check_pass("cse", before, after)


@near_misses(
    swapped_difference=(XZ, "%a = sub(%x, %z)  %b = sub(%z, %x)  %y = mul(%a, %b)"),
    other_attribute=(X, "%a = softmax(%x, axis=0)  %b = softmax(%x, axis=1)  %y = sub(%a, %b)"),
    zeros_of_either_sign=(X, "%a = div(%x, f'0.0')  %b = div(%x, f'-0.0')  %y = sub(%a, %b)"),
    random=(
        X,
        """%s = shape(%x)
           %a = random(%s, distribution="normal")
           %b = random(%s, distribution="normal")
           %y = sub(%a, %b)""",
    ),
    sibling_branches=(FLAG, "%y = if(%c) { %a = neg(%x) yield %a } { %b = neg(%x) yield %b }"),
)
def test_near_misses_stay(text):
    check_unchanged("cse", text)
