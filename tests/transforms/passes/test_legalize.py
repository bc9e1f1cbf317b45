from irc.testing import check_pass, check_unchanged
from irc.transforms.passes.legalize import Legalize
from tests.support.passes import graph, near_misses, rewrites

X = "%x: float32[n, 4]"


@rewrites(
    only_the_named_op=(X, "%a = silu(%x)  %y = relu(%a)", "%s = sigmoid(%x)  %a = mul(%x, %s)  %y = relu(%a)"),
)
def test_rewrites(before, after):
    check_pass("legalize(only=silu)", before, after)


@near_misses(
    other_op=(X, "%y = gelu(%x)"),
)
def test_near_misses_stay(text):
    check_unchanged("legalize(only=silu)", text)


def test_decomposes_until_the_target_accepts():
    def refusal(node):
        return "" if node.op.name in ("hard_swish", "hard_sigmoid") else None

    after = "%a = mul(%x, f'1 / 6')  %b = add(%a, f'0.5')  %c = clip(%b, low=0, high=1)  %y = mul(%x, %c)"
    check_pass(Legalize(refusal=refusal), graph(X, "%y = hard_swish(%x)"), graph(X, after))
