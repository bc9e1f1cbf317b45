from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
ERF = "%a = div(%x, f'2**0.5')  %e = erf(%a)  %g = add(%e, f'1')"
RAMP = "%a = add(%x, f'3')  %g = clip(%a, low=0, high=6)"


@rewrites(
    gelu_of_pytorch=(X, f"{ERF}  %m = mul(%x, %g)  %y = mul(%m, f'0.5')", "%y = gelu(%x)"),
    gelu_halved_first=(X, f"{ERF}  %m = mul(f'0.5', %x)  %y = mul(%m, %g)", "%y = gelu(%x)"),
    gelu_of_keras=(
        X,
        """%n = neg(%x)
           %a = mul(%n, f'0.5**0.5')
           %e = erf(%a)
           %g = sub(f'1', %e)
           %m = mul(%x, f'0.5')
           %y = mul(%m, %g)""",
        "%y = gelu(%x)",
    ),
    gelu_with_a_cube=(
        X,
        """%p = pow(%x, f'3')
           %a = mul(%p, f'0.044715')
           %b = add(%x, %a)
           %c = mul(%b, f'0.7978846')
           %t = tanh(%c)
           %g = add(%t, f'1')
           %h = mul(%g, f'0.5')
           %y = mul(%x, %h)""",
        "%y = gelu(%x, approximate=true)",
    ),
    gelu_factored=(
        X,
        """%p = mul(%x, %x)
           %a = mul(%p, f'0.044715')
           %b = add(%a, f'1')
           %c = mul(%x, f'0.7978846')
           %d = mul(%c, %b)
           %t = tanh(%d)
           %g = add(%t, f'1')
           %h = mul(%x, f'0.5')
           %y = mul(%h, %g)""",
        "%y = gelu(%x, approximate=true)",
    ),
    silu=(X, "%g = sigmoid(%x)  %y = mul(%g, %x)", "%y = silu(%x)"),
    hard_swish_of_paddle=(X, f"{RAMP}  %m = mul(%x, %g)  %y = div(%m, f'6')", "%y = hard_swish(%x)"),
    hard_swish_of_keras=(X, f"{RAMP}  %h = mul(%g, f'1 / 6')  %y = mul(%x, %h)", "%y = hard_swish(%x)"),
    hard_sigmoid=(
        X,
        "%a = mul(%x, f'0.25')  %b = add(%a, f'0.5')  %y = clip(%b, low=0, high=1)",
        "%y = hard_sigmoid(%x, alpha=0.25, beta=0.5)",
    ),
    prelu_of_keras=(
        X,
        "%p = relu(%x)  %n = neg(%x)  %r = relu(%n)  %m = mul(f'[-1, -2, 3, 0]', %r)  %y = add(%p, %m)",
        "%y = prelu(%x, f'[1, 2, -3, 0]')",
    ),
    prelu_by_abs=(
        X,
        """%p = relu(%x)
           %a = abs(%x)
           %d = sub(%x, %a)
           %m = mul(w'4', %d)
           %h = mul(%m, f'0.5')
           %y = add(%p, %h)""",
        "%y = prelu(%x, w'4')",
    ),
    leaky_by_max=(X, "%m = mul(%x, f'0.25')  %y = max(%m, %x)", "%y = leaky_relu(%x, alpha=0.25)"),
    leaky_by_where=(
        X,
        "%c = less(%x, f'0')  %m = mul(%x, f'2')  %y = where(%c, %m, %x)",
        "%y = leaky_relu(%x, alpha=2)",
    ),
)
def test_rewrites(before, after):
    check_pass("recognize-activations, merge-affine", before, after)


@near_misses(
    erf_of_another_slope=(X, "%a = div(%x, f'1.41')  %e = erf(%a)  %g = add(%e, f'1')  %y = mul(%x, %g)"),
    erf_with_another_offset=(X, "%a = div(%x, f'2**0.5')  %e = erf(%a)  %g = add(%e, f'2')  %y = mul(%x, %g)"),
    gate_of_another_value=("%x: float32[n], %z: float32[n]", "%g = sigmoid(%z)  %y = mul(%x, %g)"),
    quick_gelu=(X, "%a = mul(%x, f'1.702')  %g = sigmoid(%a)  %y = mul(%x, %g)"),
    gate_read_twice=(X, "%g = sigmoid(%x)  %y = mul(%g, %x)", "%y, %g"),
    constant_that_broadcasts=(X, "%g = sigmoid(%x)  %a = mul(%g, f'[[[1]], [[1]]]')  %y = mul(%a, %x)"),
    ramp_off_centre=(X, "%a = add(%x, f'2')  %g = clip(%a, low=0, high=6)  %y = mul(%x, %g)"),
    max_with_a_steep_line=(X, "%m = mul(%x, f'2')  %y = max(%m, %x)"),
    slope_above_zero_too=(X, "%p = relu(%x)  %a = abs(%x)  %y = add(%p, %a)"),
    choice_at_another_point=(X, "%c = less(%x, f'1')  %m = mul(%x, f'2')  %y = where(%c, %m, %x)"),
)
def test_near_misses_stay(text):
    check_unchanged("recognize-activations, merge-affine", text)
