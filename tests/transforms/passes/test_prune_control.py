from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

INPUTS = "%x: float32[n, 4], %z: float32[n, 4], %count: int64[], %c: bool[]"


def loop(results, body, following):
    """A loop over a counter and two tensors, which its body knows as %t and %u."""
    return f"""{results} = while(i'0', %x, %z)
        (%i: int64[], %r: float32[n, 4], %s: float32[n, 4]) {{ %go = less(%i, %count)  yield %go }}
        (%k: int64[], %t: float32[n, 4], %u: float32[n, 4]) {{ %next = add(%k, i'1')  {body}
        yield %next, {following} }}"""


def short_loop(body):
    return f"""%j, %y = while(i'0', %x) (%i: int64[], %r: float32[n, 4]) {{ %go = less(%i, %count)  yield %go }}
        (%k: int64[], %t: float32[n, 4]) {{ %next = add(%k, i'1')  {body}  yield %next, %a }}"""


@rewrites(
    unused_result=(
        INPUTS,
        "%d, %y = if(%c) { %a = neg(%x) yield %a, %x } { yield %x, %z }",
        "%y = if(%c) { yield %x } { yield %z }",
    ),
    same_in_both_branches=(INPUTS, "%y = if(%c) { yield %x } { yield %x }", "%x"),
    state_that_feeds_itself_alone=(
        INPUTS,
        loop("%j, %y, %d", "%a = tanh(%t)  %b = add(%u, %t)", "%a, %b"),
        short_loop("%a = tanh(%t)"),
    ),
    state_that_never_changes=(INPUTS, loop("%j, %y, %d", "%a = add(%t, %u)", "%a, %u"), short_loop("%a = add(%t, %z)")),
)
def test_rewrites(before, after):
    check_pass("prune-control", before, after)


@near_misses(
    branches_that_differ=(INPUTS, "%y = if(%c) { yield %x } { yield %z }"),
    state_that_another_needs=(INPUTS, loop("%j, %y, %d", "%a = add(%t, %u)  %b = tanh(%u)", "%a, %b")),
    state_that_swaps=(INPUTS, loop("%j, %y, %d", "", "%u, %t")),
    state_set_once_the_body_runs=(INPUTS, loop("%j, %d, %y", "%a = add(%t, %u)", "%a, %a")),
)
def test_near_misses_stay(text):
    check_unchanged("prune-control", text)
