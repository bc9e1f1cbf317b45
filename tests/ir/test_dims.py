import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from irc.ir import dims
from irc.ir.text.literals import parse_dim
from irc.ir.text.tokens import Tokens

n, m = dims.symbol("n"), dims.symbol("m")

# Each operation on dimensions, with Python's on ints as its oracle.
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (dims.floordiv, operator.floordiv),
    (dims.mod, operator.mod),
    (dims.minimum, min),
    (dims.maximum, max),
]
trees = st.recursive(
    st.sampled_from(["n", "m"]) | st.integers(-6, 9),
    lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner),
    max_leaves=8,
)


def evaluate(tree, leaves, side):
    if isinstance(tree, tuple):
        return tree[0][side](evaluate(tree[1], leaves, side), evaluate(tree[2], leaves, side))
    return leaves.get(tree, tree)


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(trees, st.integers(0, 40), st.integers(0, 40))
def test_canonical_forms_keep_their_value_bounds_and_text(tree, a, b):
    try:
        expected = evaluate(tree, {"n": a, "m": b}, 1)
    except ZeroDivisionError:
        return
    dim = evaluate(tree, {"n": n, "m": m}, 0)
    assert dims.substitute(dim, {"n": a, "m": b}) == expected
    low, high = dims.bounds(dim)
    assert low <= expected <= high
    assert parse_dim(Tokens(str(dim))) == dim
    assert eval(dims.render_factored(dim, str_of_atom), {**dims.FUNCTIONS, "n": n, "m": m}) == dim


def str_of_atom(atom):
    return atom.text


def test_a_product_of_sums_is_written_as_one():
    sizes = dims.product(dims.symbol(name) + 2 for name in "abcd")
    assert dims.render_factored(3 * sizes, str_of_atom) == "(a + 2)*((b + 2)*((c + 2)*(3*d + 6)))"


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((n + 1) * (n - 1), n * n - 1),
        (n * m * 384 // (n * m), 384),
        ((n + 2) * (m + 3) // (m + 3), n + 2),
        (((n + 1) // 2 + 1) // 2, (n + 3) // 4),
        ((4 * n + 6) % 2, 0),
        (dims.maximum(n + 1, 0), n + 1),
        (dims.broadcast(dims.broadcast(n, m), n, 1), dims.broadcast(m, n)),
    ],
)
def test_equal_sizes_get_one_form(left, right):
    assert left == right


def test_comparisons_answer_yes_no_or_unknown():
    assert [dims.equal(n, n), dims.equal(n + 1, n), dims.equal(n, m), dims.equal(n, 1)] == [True, False, None, None]
    assert [dims.at_most(0, n), dims.at_most(n, -1), dims.at_most(1, n)] == [True, False, None]


def test_zero_beats_one_in_a_broadcast():
    assert dims.substitute(dims.broadcast(n, m), {"n": 0, "m": 1}) == 0
