from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 3, 4]"
THERE = "%t = transpose(%x, perm=[1, 2, 0])"
BACK = "%y = transpose(%r, perm=[2, 0, 1])"


@rewrites(
    diamond=(
        X,
        f"{THERE}  %a = relu(%t)  %b = tanh(%t)  %r = add(%a, %b)  {BACK}",
        "%a = relu(%x)  %b = tanh(%x)  %y = add(%a, %b)",
    ),
    constant_of_lower_rank=(X, f"{THERE}  %r = mul(%t, w'4, 1')  {BACK}", "%y = mul(%x, w'1, 1, 4')"),
    axes=(
        X,
        f"""{THERE}
           %a = concat(%t, %t, axis=0)
           %b = cumsum(%a, axis=1)
           %r = reduce_max(%b, axes=[2], keepdims=true)
           {BACK}""",
        "%a = concat(%x, %x, axis=1)  %b = cumsum(%a, axis=2)  %y = reduce_max(%b, axes=[0], keepdims=true)",
    ),
    scalar_results=(
        X,
        f"{THERE}  %c, %s, %z = dynamic_quantize(%t)  %r = dequantize(%c, %s, %z)  {BACK}",
        "%c, %s, %z = dynamic_quantize(%x)  %y = dequantize(%c, %s, %z)",
    ),
    pad=(X, f"{THERE}  %r = pad(%t, i'[[1, 0], [0, 2], [0, 0]]')  {BACK}", "%y = pad(%x, i'[[0, 0], [1, 0], [0, 2]]')"),
    reduction_that_drops_the_axes=(X, f"{THERE}  %y = reduce_max(%t, axes=[0, 2])", "%y = reduce_max(%x, axes=[0, 1])"),
)
def test_rewrites(before, after):
    check_pass("cancel-transposes", before, after)


@near_misses(
    nothing_to_cancel=(X, f"{THERE}  %y = relu(%t)"),
    would_add_as_many=("%x: float32[3, 3], %z: float32[3, 3]", "%t = transpose(%x, perm=[1, 0])  %y = add(%t, %z)"),
    op_that_depends_on_the_order=(X, f"{THERE}  %r = matmul(w'4, 4', %t)  {BACK}"),
)
def test_near_misses_stay(text):
    check_unchanged("cancel-transposes", text)
