from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
FLAG = "%x: float32[n, 4], %c: bool[]"


@rewrites(
    dead_chain=(X, "%a = neg(%x)  %b = exp(%a)  %y = abs(%x)", "%y = abs(%x)"),
    inside_a_branch=(
        FLAG,
        "%y = if(%c) { %a = neg(%x) yield %x } { %b = abs(%x) yield %b }",
        "%y = if(%c) { yield %x } { %b = abs(%x) yield %b }",
    ),
    dead_branching=(FLAG, "%a = neg(%x)  %b = if(%c) { yield %a } { yield %x }  %y = abs(%x)", "%y = abs(%x)"),
)
def test_rewrites(before, after):
    check_pass("prune", before, after)


@near_misses(
    read_by_a_branch_alone=(FLAG, "%a = neg(%x)  %y = if(%c) { yield %a } { yield %x }"),
    one_of_two_results=(X, "%a, %y = split(%x, i'[1, 3]', axis=1)"),
    unused_input=(FLAG, "%y = neg(%x)"),
)
def test_near_misses_stay(text):
    check_unchanged("prune", text)
