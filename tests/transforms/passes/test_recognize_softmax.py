from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
SHIFTED = "%m = reduce_max(%x, axes=[1], keepdims=true)  %d = sub(%x, %m)"
TOTAL = "%e = exp(%d)  %s = reduce_sum(%e, axes=[1], keepdims=true)"


@rewrites(
    softmax=(X, f"{SHIFTED}  {TOTAL}  %y = div(%e, %s)", "%y = softmax(%x, axis=1)"),
    by_reciprocal=(
        X,
        f"%d = neg(%x)  {TOTAL}  %r = reciprocal(%s)  %y = mul(%r, %e)",
        "%d = neg(%x)  %y = softmax(%d, axis=1)",
    ),
    log_softmax=(X, f"{SHIFTED}  {TOTAL}  %l = log(%s)  %y = sub(%d, %l)", "%y = log_softmax(%x, axis=1)"),
)
def test_rewrites(before, after):
    check_pass("recognize-softmax", before, after)


@near_misses(
    dropped_axis=("%x: float32[4, 4]", "%e = exp(%x)  %s = reduce_sum(%e, axes=[1])  %y = div(%e, %s)"),
    two_axes=(X, "%e = exp(%x)  %s = reduce_sum(%e, axes=[0, 1], keepdims=true)  %y = div(%e, %s)"),
    other_numerator=(X, f"{SHIFTED}  {TOTAL}  %f = exp(%x)  %y = div(%f, %s)"),
    maximum_along_another_axis=(X, f"{SHIFTED}  %y = softmax(%d, axis=0)"),
)
def test_near_misses_stay(text):
    check_unchanged("recognize-softmax", text)
