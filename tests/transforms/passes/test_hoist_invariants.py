from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

INPUTS = "%x: float32[n, 4], %z: float32[m, 4], %count: int64[]"


def loop(body, before="", test="%go = less(%i, %count)"):
    """A loop that adds %v to its state, and may run zero times."""
    return f"""{before}  %j, %y = while(i'0', %x) (%i: int64[], %s: float32[n, 4]) {{ {test}  yield %go }}
        (%k: int64[], %t: float32[n, 4]) {{ %next = add(%k, i'1')  {body}  %u = add(%t, %v)  yield %next, %u }}"""


CHAIN = "%a = tanh(%x)  %b = dense(%a, w'4, 4')  %v = mul(%b, %x)"
LIMIT = "%limit = gather(i'[2, 0, 1, 3]', %count)"


@rewrites(
    chain=(INPUTS, loop(CHAIN), loop("", CHAIN)),
    with_its_constant=(INPUTS, loop("%c = constant float32[] 2  %v = mul(%x, %c)"), loop("", "%v = mul(%x, f'2')")),
    anything_from_the_test=(
        INPUTS,
        loop("%v = tanh(%t)", test=f"{LIMIT}  %go = less(%i, %limit)"),
        loop("%v = tanh(%t)", LIMIT, "%go = less(%i, %limit)"),
    ),
)
def test_rewrites(before, after):
    check_pass("hoist-invariants", before, after)


@near_misses(
    depends_on_the_state=(INPUTS, loop("%v = tanh(%t)")),
    index_that_may_be_out_of_range=(INPUTS, loop("%v = gather(%x, %count)")),
    sizes_that_may_not_broadcast=(INPUTS, loop("%v = add(%x, %z)")),
    reshape_that_may_not_fit=(INPUTS, loop("%v = reshape(%z, i'[4]')")),
    random=(INPUTS, loop("""%v = random(i'[4]', distribution="normal") """)),
)
def test_near_misses_stay(text):
    check_unchanged("hoist-invariants", text)
