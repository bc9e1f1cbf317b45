import pytest

from irc.ir import DType, PassError, ops, parse
from irc.testing import check_pass, check_unchanged
from irc.transforms import RewritePass, Rule, apply_rules, define_pass

pytestmark = pytest.mark.usefixtures("scratch_registries")

NEGATION = "graph(%x: float32[n]) { %y = neg(%x) return %y }"


def double_negation(node, b):
    inner = node.operands[0].producer(ops.Neg)
    return inner.operands[0] if inner else None


def rewriting(function):
    @define_pass("under-test")
    class UnderTest(RewritePass):
        pass

    UnderTest.rule(ops.Neg)(function)
    return UnderTest


def test_a_chain_collapses_in_one_run_and_inside_regions():
    check_pass(
        rewriting(double_negation),
        """graph(%x: float32[n], %c: bool[]) {
          %a = neg(%x) %b = neg(%a) %d = neg(%b)
          %y = if(%c) { %e = neg(%d) yield %e } { yield %b }
          return %y }""",
        "graph(%x: float32[n], %c: bool[]) { %y = if(%c) { yield %x } { yield %x } return %y }",
    )


def test_nodes_built_by_a_declining_rule_are_erased():
    check_unchanged(rewriting(lambda node, b: b.add(node.operands[0], 1) and None), NEGATION)


def test_the_replacement_remembers_what_it_absorbed():
    module = parse('graph(%x: float32[2]) { %a = neg(%x) from "one" %y = abs(%a) from "two" return %y }')

    def absorb(node, b):
        inner = node.operands[0].producer(ops.Neg)
        return b.emit(ops.Abs(), *inner.operands) if inner else None

    assert apply_rules(module, [Rule((ops.Abs,), absorb)])
    assert [(node.sources, node.result.name) for node in module.body] == [(("one", "two"), "y")]


def test_rules_that_loop_are_named():
    def there(node, b):
        return b.emit(ops.Abs(), *node.operands)

    def back(node, b):
        return b.emit(ops.Neg(), *node.operands)

    with pytest.raises(PassError, match=r"undoing each other.*there.*back"):
        apply_rules(parse(NEGATION), [Rule((ops.Neg,), there), Rule((ops.Abs,), back)])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda node, b: b.cast(node.operands[0], DType.INT8), r"replaced neg, of type \[float32\[n\]\], by \[int8"),
        (lambda node, b: b.add(node.result, 1), "that node's own result"),
        (lambda node, b: node.operands[3], "failed on neg: IndexError"),
    ],
)
def test_a_wrong_replacement_is_refused(function, message):
    with pytest.raises(PassError, match=message):
        apply_rules(parse(NEGATION), [Rule((ops.Neg,), function)])


def test_check_pass_catches_changed_values():
    with pytest.raises(AssertionError, match="output 'y' changed"):
        check_pass(
            rewriting(lambda node, b: b.emit(ops.Abs(), *node.operands)), NEGATION, NEGATION.replace("neg", "abs")
        )


def test_check_pass_shows_a_different_graph():
    with pytest.raises(AssertionError, match=r"(?s)-.* = exp\(%x\).*\+.* = neg\(%x\)"):
        check_pass(rewriting(double_negation), NEGATION, NEGATION.replace("neg", "exp"))


def test_check_unchanged_catches_a_change():
    with pytest.raises(AssertionError, match="the graphs differ"):
        check_unchanged(rewriting(lambda node, b: node.operands[0]), NEGATION)
