from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, m]"


@rewrites(
    read_from_the_input=(
        X,
        "%a = exp(%x)  %s = shape(%a)  %y = expand(f'1', %s)",
        "%s = shape(%x)  %y = expand(f'1', %s)",
    ),
    taken_apart_and_joined=(
        X,
        """%s = shape(%x)
           %n = gather(%s, i'0')
           %m = gather(%s, i'1')
           %a = unsqueeze(%n, axes=[0])
           %b = unsqueeze(%m, axes=[0])
           %t = concat(%b, %a, axis=0)
           %y = reshape(%x, %t)""",
        "%s = shape(%x)  %t = gather(%s, i'[1, 0]')  %y = reshape(%x, %t)",
    ),
    arithmetic=(
        X,
        "%s = shape(%x)  %n = gather(%s, i'0')  %a = add(%n, i'3')  %b = add(%a, %n)  %y = sub(%b, i'4')",
        "%s = shape(%x)  %n = gather(%s, i'0')  %a = mul(%n, i'2')  %y = sub(%a, i'1')",
    ),
    no_int32_for_a_reshape=(
        X,
        "%s = shape(%x)  %t = cast(%s, dtype=int32)  %y = expand(f'1', %t)",
        "%s = shape(%x)  %y = expand(f'1', %s)",
    ),
    int32_for_an_output=(
        X,
        "%a = exp(%x)  %s = shape(%a)  %y = cast(%s, dtype=int32)",
        "%s = shape(%x)  %y = cast(%s, dtype=int32)",
    ),
    size_from_data=(
        X,
        """%a = nonzero(%x)
           %s = shape(%a)
           %b = neg(%a)
           %t = shape(%b)
           %u = expand(f'1', %s)
           %y = expand(%u, %t)""",
        "%a = nonzero(%x)  %s = shape(%a)  %u = expand(f'1', %s)  %y = expand(%u, %s)",
    ),
)
def test_rewrites(before, after):
    check_pass("rebuild-sizes", before, after)


@near_misses(
    already_shortest=(X, "%s = shape(%x)  %y = gather(%s, i'1')"),
    different_symbols=("%x: float32[n], %z: float32[m]", "%s = shape(%x)  %t = shape(%z)  %y = concat(%s, %t, axis=0)"),
    tensor_of_another_branch=(
        "%x: float32[n], %c: bool[]",
        """%y = if(%c) { %a = nonzero(%x) %s = shape(%a) yield %s }
           { %b = nonzero(%x) %t = shape(%b) yield %t }""",
    ),
    product_that_wraps=(
        X,
        """%s = shape(%x)
           %t = cast(%s, dtype=int32)
           %k = constant int32[] 1073741824
           %a = mul(%t, %k)
           %y = cast(%a, dtype=int64)""",
    ),
    longer_when_multiplied_out=(X, "%s = shape(%x)  %a = add(%s, i'1')  %y = reduce_prod(%a, axes=[0])"),
)
def test_near_misses_stay(text):
    check_unchanged("rebuild-sizes", text)
