from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
COUNTED = "%x: float32[n, 4], %count: int64[]"


@rewrites(
    constant_condition=(X, "%y = if(b'false') { %a = neg(%x) yield %a } { %b = abs(%x) yield %b }", "%y = abs(%x)"),
    condition_on_a_static_size=(
        X,
        """%s = shape(%x)
           %k = gather(%s, i'1')
           %c = equal(%k, i'4')
           %y = if(%c) { %a = neg(%x) yield %a } { yield %x }""",
        "%y = neg(%x)",
    ),
    loop_that_never_runs=(
        X,
        """%j, %y = while(i'0', %x) (%i: int64[], %s: float32[n, 4]) { %go = less(%i, i'0') yield %go }
           (%k: int64[], %t: float32[n, 4]) { %next = add(%k, i'1') %u = tanh(%t) yield %next, %u }""",
        "%x",
    ),
)
def test_rewrites(before, after):
    check_pass("fold-control", before, after)


@near_misses(
    condition_on_a_dynamic_size=(
        X,
        """%s = shape(%x)
           %k = gather(%s, i'0')
           %c = equal(%k, i'4')
           %y = if(%c) { %a = neg(%x) yield %a } { yield %x }""",
    ),
    loop_that_runs=(
        X,
        """%j, %y = while(i'0', %x) (%i: int64[], %s: float32[n, 4]) { %go = less(%i, i'1') yield %go }
           (%k: int64[], %t: float32[n, 4]) { %next = add(%k, i'1') %u = tanh(%t) yield %next, %u }""",
    ),
    loop_that_may_run=(
        COUNTED,
        """%j, %y = while(i'0', %x) (%i: int64[], %s: float32[n, 4]) { %go = less(%i, %count) yield %go }
           (%k: int64[], %t: float32[n, 4]) { %next = add(%k, i'1') %u = tanh(%t) yield %next, %u }""",
    ),
)
def test_near_misses_stay(text):
    check_unchanged("fold-control", text)
