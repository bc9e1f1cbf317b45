from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
MEAN = "%m = reduce_mean(%x, axes=[1], keepdims=true)  %d = sub(%x, %m)"
SPREAD = "%v = reduce_mean(%q, axes=[1], keepdims=true)  %e = add(%v, f'0.125')"
GAIN, BIAS = "f'[1, 2, 3, 4]'", "w'4'"
LAYER_NORM = f"%y = layer_norm(%x, {GAIN}, {BIAS}, axes=[1], epsilon=0.125)"


@rewrites(
    pytorch=(
        X,
        f"""{MEAN}
           %q = pow(%d, f'2')
           {SPREAD}
           %s = sqrt(%e)
           %n = div(%d, %s)
           %g = mul(%n, {GAIN})
           %y = add(%g, {BIAS})""",
        LAYER_NORM,
    ),
    keras=(
        X,
        f"""{MEAN}
           %q = mul(%d, %d)
           {SPREAD}
           %r = rsqrt(%e)
           %i = mul(%r, {GAIN})
           %a = mul(%x, %i)
           %b = mul(%m, %i)
           %c = sub({BIAS}, %b)
           %y = add(%a, %c)""",
        LAYER_NORM,
    ),
    flax=(
        X,
        f"""{MEAN}
           %q = mul(%x, %x)
           %t = reduce_sum(%q, axes=[1], keepdims=true)
           %u = mul(%t, f'0.25')
           %w = mul(%m, %m)
           %v = sub(%u, %w)
           %p = relu(%v)
           %e = add(%p, f'0.125')
           %s = sqrt(%e)
           %r = reciprocal(%s)
           %i = mul(%r, {GAIN})
           %g = mul(%d, %i)
           %y = add(%g, {BIAS})""",
        LAYER_NORM,
    ),
    keras_with_the_variance_of_centred_values=(
        X,
        f"""{MEAN}  %q = mul(%d, %d)  %u = reduce_mean(%q, axes=[1], keepdims=true)
           %c = reduce_mean(%d, axes=[1], keepdims=true)  %w = mul(%c, %c)  %v = sub(%u, %w)  %e = add(%v, f'0.125')
           %r = rsqrt(%e)  %i = mul(%r, {GAIN})  %g = mul(%d, %i)  %y = add(%g, {BIAS})""",
        LAYER_NORM,
    ),
    rms=(
        X,
        f"%q = pow(%x, f'2')  {SPREAD}  %r = pow(%e, f'-0.5')  %n = mul(%x, %r)  %y = mul(%n, {GAIN})",
        f"%y = rms_norm(%x, {GAIN}, axes=[1], epsilon=0.125)",
    ),
    instance=(
        "%x: float32[n, h, w, 2]",
        """%m = reduce_mean(%x, axes=[1, 2], keepdims=true)
           %d = sub(%x, %m)
           %q = mul(%d, %d)
           %v = reduce_mean(%q, axes=[1, 2], keepdims=true)
           %s = sqrt(%v)
           %y = div(%d, %s)""",
        "%y = layer_norm(%x, axes=[1, 2], epsilon=0)",
    ),
)
def test_rewrites(before, after):
    check_pass("recognize-norms, fold-affine", before, after)


@near_misses(
    epsilon_outside_the_root=(
        X,
        f"""{MEAN}
           %q = mul(%d, %d)
           %v = reduce_mean(%q, axes=[1], keepdims=true)
           %s = sqrt(%v)
           %e = add(%s, f'0.125')
           %y = div(%d, %e)""",
    ),
    not_centred=(X, f"{MEAN}  %q = mul(%d, %d)  {SPREAD}  %s = sqrt(%e)  %y = div(%x, %s)"),
    times_the_deviation=(X, f"{MEAN}  %q = mul(%d, %d)  {SPREAD}  %s = sqrt(%e)  %y = mul(%d, %s)"),
    fourth_power=(X, f"{MEAN}  %q = pow(%d, f'4')  {SPREAD}  %s = sqrt(%e)  %y = div(%d, %s)"),
    deviation_read_elsewhere=(X, f"{MEAN}  %q = mul(%d, %d)  {SPREAD}  %s = sqrt(%e)  %y = div(%d, %s)", "%y, %s"),
    dropped_axis=(
        "%x: float32[4, 4]",
        "%q = mul(%x, %x)  %v = reduce_mean(%q, axes=[1])  %s = sqrt(%v)  %y = div(%x, %s)",
    ),
    unbiased_divisor=(X, "%t = reduce_sum(%x, axes=[1])  %y = div(%t, f'3')"),
)
def test_near_misses_stay(text):
    check_unchanged("recognize-norms, fold-affine", text)
