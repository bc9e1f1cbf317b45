from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
XZ = "%x: float32[n, 4], %z: float32[n, 4]"


@rewrites(
    constant_goes_right=(X, "%y = add(f'2', %x)", "%y = add(%x, f'2')"),
    matmul_by_weights=(X, "%y = matmul(%x, w'4, 2')", "%y = dense(%x, w'4, 2')"),
    relu=(X, "%y = max(f'0', %x)", "%y = relu(%x)"),
    relu6=(X, "%a = relu(%x)  %y = min(%a, f'6')", "%y = clip(%x, low=0, high=6)"),
    disjoint_clips=(X, "%a = clip(%x, low=2, high=3)  %y = clip(%a, low=0, high=1)", "%y = clip(%x, low=1, high=1)"),
    kept_axes=(
        X,
        "%a = reduce_max(%x, axes=[1])  %b = mul(%a, f'2')  %y = reshape(%b, i'[-1, 1]')",
        "%a = reduce_max(%x, axes=[1], keepdims=true)  %y = mul(%a, f'2')",
    ),
    where_not=("%x: float32[n], %c: bool[n]", "%a = not(%c)  %y = where(%a, %x, f'1')", "%y = where(%c, f'1', %x)"),
    add_negation=(XZ, "%a = neg(%x)  %y = add(%a, %z)", "%y = sub(%z, %x)"),
)
def test_rewrites(before, after):
    check_pass("canonicalize", before, after)


@near_misses(
    constant_minuend=(X, "%y = sub(f'2', %x)"),
    batch_of_weights=(X, "%y = matmul(%x, w'2, 4, 2')"),
    bound_per_channel=(X, "%y = max(%x, w'4')"),
    bound_that_broadcasts=(X, "%y = max(%x, f'[[[0]]]')"),
    integer_bound=("%x: int64[n]", "%y = max(%x, i'1')"),
    axis_put_back_elsewhere=(X, "%a = reduce_max(%x, axes=[1])  %y = unsqueeze(%a, axes=[0])"),
    shared_reduction=(X, "%a = reduce_max(%x, axes=[1])  %y = unsqueeze(%a, axes=[1])", "%y, %a"),
)
def test_near_misses_stay(text):
    check_unchanged("canonicalize", text)
