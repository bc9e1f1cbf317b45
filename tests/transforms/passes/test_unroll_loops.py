from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
COUNTED = "%x: float32[n, 4], %count: int64[]"


@rewrites(
    three_trips=(
        X,
        """%j, %y = while(i'0', %x) (%i: int64[], %s: float32[n, 4]) { %go = less(%i, i'3') yield %go }
           (%k: int64[], %t: float32[n, 4]) { %next = add(%k, i'1') %u = tanh(%t) yield %next, %u }""",
        "%a = tanh(%x)  %b = tanh(%a)  %y = tanh(%b)",
    ),
)
def test_rewrites(before, after):
    check_pass("unroll-loops(max_trips=3)", before, after)


@near_misses(
    too_many_trips=(
        X,
        """%j, %y = while(i'0', %x) (%i: int64[], %s: float32[n, 4]) { %go = less(%i, i'4') yield %go }
           (%k: int64[], %t: float32[n, 4]) { %next = add(%k, i'1') %u = tanh(%t) yield %next, %u }""",
    ),
    count_from_an_input=(
        COUNTED,
        """%j, %y = while(i'0', %x) (%i: int64[], %s: float32[n, 4]) { %go = less(%i, %count) yield %go }
           (%k: int64[], %t: float32[n, 4]) { %next = add(%k, i'1') %u = tanh(%t) yield %next, %u }""",
    ),
)
def test_near_misses_stay(text):
    check_unchanged("unroll-loops(max_trips=3)", text)
