from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

INPUTS = "%x: float32[2, n, 8], %cos: float32[n, 8], %sin: float32[n, 8]"
NARROW = "%x: float32[2, n, 8], %cos: float32[n, 4], %sin: float32[n, 4]"


def cut(name, start, stop, step=1, of="x"):
    return f"%{name} = slice(%{of}, i'[{start}]', i'[{stop}]', axes=[2], steps=[{step}])\n"


HALVES = cut("a", 0, 4) + cut("b", 4, 8)
TURN = "%n = neg(%b)  %t = concat(%n, %a, axis=2)\n"
SUM = "%p = mul(%x, %cos)  %q = mul(%sin, %t)  %y = add(%p, %q)"
STACK = """%u = unsqueeze(%{}, axes=[3])  %v = unsqueeze(%{}, axes=[3])  %s = concat(%u, %v, axis=3)
           %{} = reshape(%s, i'[2, -1, 8]')\n"""
PRODUCT = """%ac = mul(%a, %cos)  %bs = mul(%b, %sin)  %re = sub(%ac, %bs)
             %as = mul(%a, %sin)  %bc = mul(%b, %cos)  %im = add(%as, %bc)\n"""


@rewrites(
    halves=(INPUTS, HALVES + TURN + SUM, "%y = rotary(%x, %cos, %sin)"),
    split=(INPUTS, f"%a, %b = split(%x, i'[4, 4]', axis=2)  {TURN}{SUM}", "%y = rotary(%x, %cos, %sin)"),
    neighbours=(
        INPUTS,
        cut("a", 0, 8, 2) + cut("b", 1, 8, 2) + "%n = neg(%b) " + STACK.format("n", "a", "t") + SUM,
        "%y = rotary(%x, %cos, %sin, interleaved=true)",
    ),
    partial=(
        NARROW,
        cut("h", 0, 4) + cut("r", 4, 8) + cut("a", 0, 2) + cut("b", 2, 4, of="h") + TURN
        + "%p = mul(%h, %cos)  %q = mul(%t, %sin)  %z = add(%q, %p)  %y = concat(%z, %r, axis=2)",
        "%y = rotary(%x, %cos, %sin)",
    ),
    complex_product=(
        NARROW,
        HALVES + PRODUCT + "%y = concat(%re, %im, axis=2)",
        "%c = concat(%cos, %cos, axis=1)  %s = concat(%sin, %sin, axis=1)  %y = rotary(%x, %c, %s)",
    ),
)  # fmt: skip
def test_rewrites(before, after):
    check_pass("recognize-rotary", before, after)


@near_misses(
    other_way_round=(INPUTS, HALVES + "%n = neg(%a)  %t = concat(%n, %b, axis=2) " + SUM),
    no_negation=(INPUTS, HALVES + "%t = concat(%b, %a, axis=2) " + SUM),
    halves_in_turns=(INPUTS, HALVES + "%n = neg(%b) " + STACK.format("n", "a", "t") + SUM),
    another_tensor=(f"{INPUTS}, %z: float32[2, n, 8]", cut("a", 0, 4, of="z") + cut("b", 4, 8, of="z") + TURN + SUM),
    tables_that_widen=("%x: float32[1, n, 8], %cos: float32[2, n, 8], %sin: float32[n, 8]", HALVES + TURN + SUM),
    one_angle=("%x: float32[2, n, 8], %cos: float32[n, 1], %sin: float32[n, 1]", HALVES + TURN + SUM),
    conjugate=(NARROW, HALVES + PRODUCT + "%y = concat(%im, %re, axis=2)"),
)
def test_near_misses(text):
    check_unchanged("recognize-rotary", text)
