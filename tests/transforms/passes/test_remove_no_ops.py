from irc.testing import check_pass, check_unchanged
from tests.support.passes import graph, near_misses, rewrites

X = "%x: float32[n, 4]"


@rewrites(
    identities=(X, "%a = identity(%x)  %y = identity(%a)", "%x"),
    alias_with_many_readers=(X, "%a = identity(%x)  %y = add(%a, %a)", "%y = add(%x, %x)"),
    cast=(X, "%y = cast(%x, dtype=float32)", "%x"),
    reshape=(X, "%y = reshape(%x, i'[-1, 4]')", "%x"),
    expand=(X, "%y = expand(%x, i'[1, 4]')", "%x"),
    tile=(X, "%y = tile(%x, i'[1, 1]')", "%x"),
    transpose_of_unit_axes=("%x: float32[1, n, 1]", "%y = transpose(%x, perm=[2, 1, 0])", "%x"),
    full_slice=(X, "%y = slice(%x, i'[0]', i'[9]', axes=[1], steps=[1])", "%x"),
    zero_pad=(X, "%y = pad(%x, i'[[0, 0], [0, 0]]')", "%x"),
    concat_of_one=(X, "%y = concat(%x, axis=0)", "%x"),
    empty_part=(
        "%x: float32[n, 4], %z: float32[0, 4]",
        "%y = concat(%x, %z, %x, axis=0)",
        "%y = concat(%x, %x, axis=0)",
    ),
    split_into_one=(X, "%y = split(%x, i'[4]', axis=1)", "%x"),
    reduce_unit_axis=("%x: float32[n, 1]", "%y = reduce_sum(%x, axes=[1], keepdims=true)", "%x"),
    neutral_arithmetic=(X, "%a = add(f'0', %x)  %b = div(%a, f'[1, 1, 1, 1]')  %y = pow(%b, f'1')", "%x"),
    neutral_logic=("%x: bool[n]", "%a = and(%x, b'true')  %y = or(%a, b'false')", "%x"),
    constant_choice=(X, "%y = where(b'false', f'1', %x)", "%x"),
    double_negation=(X, "%a = neg(%x)  %y = neg(%a)", "%x"),
    unbounded_clip=(X, "%y = clip(%x, low=-inf, high=inf)", "%x"),
    gather_in_order=(X, "%y = gather(%x, i'[0, 1, 2, 3]', axis=1)", "%x"),
    pool_of_one=("%x: float32[1, n, 2]", "%y = max_pool(%x, window=[1], strides=[1])", "%x"),
    guard_that_holds=(X, """%y = guard(%x, b'true', message="never")""", "%x"),
)
def test_rewrites(before, after):
    check_pass("remove-no-ops", before, after)


@near_misses(
    zero_that_broadcasts=("%x: float32[n, 1]", "%y = add(%x, f'[0, 0]')"),
    zero_that_may_broadcast=("%x: float32[n]", "%y = add(%x, f'[0, 0]')"),
    one_that_adds_an_axis=(X, "%y = mul(%x, f'[[[1]]]')"),
    zero_minus=(X, "%y = sub(f'0', %x)"),
    times_zero=(X, "%y = mul(%x, f'0')"),
    square_transpose=("%x: float32[n, n]", "%y = transpose(%x, perm=[1, 0])"),
    reversal=(X, "%y = slice(%x, i'[-1]', i'[-9]', axes=[1], steps=[-1])"),
    slice_of_a_dynamic_axis=(X, "%y = slice(%x, i'[0]', i'[9]', axes=[0], steps=[1])"),
    pad_that_shifts=(X, "%y = pad(%x, i'[[0, 0], [1, -1]]')"),
    gather_out_of_order=(X, "%y = gather(%x, i'[0, 2, 1, 3]', axis=1)"),
    and_with_one=("%x: int64[n]", "%y = and(%x, i'1')"),
    choice_that_broadcasts=(X, "%y = where(b'true', f'1', %x)"),
    guard_that_fails=(X, """%y = guard(%x, b'false', message="always")"""),
)
def test_near_misses_stay(text):
    check_unchanged("remove-no-ops", text)


def test_outputs_keep_their_names():
    check_pass(
        "remove-no-ops",
        graph(X, "%a = identity(%x)  %b = identity(%a)", "%a, %b"),
        graph(X, "", '%x as "a", %x as "b"'),
    )
