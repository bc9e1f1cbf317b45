from irc.testing import check_pass, check_unchanged, run_pass
from tests.support.passes import graph, near_misses, rewrites

X = "%x: float32[n, 4]"


@rewrites(
    arithmetic=(X, "%a = add(f'1', f'2')  %b = neg(%a)  %y = mul(%x, %b)", "%y = mul(%x, f'-3')"),
    static_size_of_a_dynamic_shape=(
        X,
        "%s = shape(%x)  %k = gather(%s, i'1')  %f = cast(%k, dtype=float32)  %y = mul(%x, %f)",
        "%y = mul(%x, f'4')",
    ),
)
def test_rewrites(before, after):
    check_pass("fold-constants", before, after)


@near_misses(
    dynamic_size=(X, "%s = shape(%x)  %y = gather(%s, i'0')"),
    result_past_the_budget=(X, "%y = expand(f'1', i'[100000, 100000, 100]')"),
    long_range=(X, "%y = range(f'0', f'1e12', f'1')"),
    tied_embedding=(
        "%i: int64[n]",
        "%w = constant float32[3000, 1000] 0.5  %y = gather(%w, %i)  %t = transpose(%w, perm=[1, 0])",
        "%y, %t",
    ),
    random=(X, """%y = random(i'[2]', distribution="uniform")"""),
    index_out_of_range=(X, "%y = gather(w'3', i'7')"),
    dequantised_weights=(X, "%q = constant int8[2] [1, 2]  %y = dequantize(%q, f'0.5')"),
)
def test_near_misses_stay(text):
    check_unchanged("fold-constants", text)


def test_options():
    dequantize = graph(X, "%q = constant int8[2] [1, 2]  %y = dequantize(%q, f'0.5')")
    check_pass("fold-constants(dequantize=true)", dequantize, graph(X, "%y = constant float32[2] [0.5, 1]"))
    check_unchanged("fold-constants(budget=16)", graph(X, "%y = tile(w'4', i'[9]')"))


def test_shared_weights_are_not_copied_for_each_reader():
    body = "%w = neg(w'100')  %a = mul(%w, f'2')  %b = mul(%w, f'3')  %y = concat(%w, %w, axis=0)"
    assert run_pass("fold-constants(budget=16)", graph(X, body, "%a, %b, %y")).count_ops() == 3


def test_shared_weights_are_cut_into_pieces():
    body = """%w = neg(w'100')
              %a = slice(%w, i'[0]', i'[50]', axes=[0], steps=[1])
              %b = slice(%w, i'[50]', i'[100]', axes=[0], steps=[1])"""
    assert run_pass("fold-constants(budget=16)", graph(X, body, "%a, %b")).count_ops() == 0
