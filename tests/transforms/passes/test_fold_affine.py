import pytest

from irc.ir import parse
from irc.testing import assert_same_values, check_pass, check_unchanged, run_pass
from tests.support.passes import graph, near_misses, rewrites

X = "%x: float32[n, 2]"
LINE = "%x: float32[1, n, 2]"
W = "f'[[1, 2], [3, 4]]'"


@rewrites(
    scale_and_bias=(
        X,
        f"%a = dense(%x, {W})  %b = mul(%a, f'[2, -1]')  %y = sub(%b, f'1')",
        "%y = dense(%x, f'[[2, -2], [6, -4]]', f'[-1, -1]')",
    ),
    batch_norm=(
        X,
        f"""%a = dense(%x, {W}, f'[1, 1]')
           %y = batch_norm(%a, f'[4, 2]', f'[0, 1]', f'[2, 0]', f'[3, 3]', axis=1, epsilon=1)""",
        "%y = dense(%x, f'[[2, 2], [6, 4]]', f'[-2, 2]')",
    ),
    bias_after_a_reshape=(
        X,
        f"%a = dense(%x, {W})  %b = unsqueeze(%a, axes=[2])  %y = add(%b, f'[[1], [2]]')",
        f"%a = dense(%x, {W}, f'[1, 2]')  %y = unsqueeze(%a, axes=[2])",
    ),
    bias_over_split_channels=(
        X,
        "%a = dense(%x, w'2, 4')  %b = reshape(%a, i'[-1, 2, 2]')  %y = add(%b, f'[1, 2]')",
        "%a = dense(%x, w'2, 4', f'[1, 2, 1, 2]')  %y = reshape(%a, i'[-1, 2, 2]')",
    ),
    shared_weights=(
        X,
        """%w = constant float32[2, 2] [1, 2, 3, 4]
           %a = dense(%x, %w)
           %b = mul(%a, f'2')
           %y = dense(%b, %w)""",
        f"%a = dense(%x, f'[[2, 4], [6, 8]]')  %y = dense(%a, {W})",
    ),
    before_dense=(
        X,
        f"%a = mul(%x, f'[2, 1]')  %b = add(%a, f'1')  %y = dense(%b, {W})",
        "%y = dense(%x, f'[[2, 4], [3, 4]]', f'[4, 6]')",
    ),
    after_layer_norm=(
        X,
        "%a = layer_norm(%x, axes=[1], epsilon=1)  %b = mul(%a, f'[2, 3]')  %y = add(%b, f'1')",
        "%y = layer_norm(%x, f'[2, 3]', f'[1, 1]', axes=[1], epsilon=1)",
    ),
    after_batch_norm=(
        X,
        """%a = batch_norm(%x, f'[1, 1]', f'[0, 1]', f'[2, 0]', f'[3, 3]', axis=1, epsilon=1)
           %y = mul(%a, f'[2, 3]')""",
        "%y = batch_norm(%x, f'[2, 3]', f'[0, 3]', f'[2, 0]', f'[3, 3]', axis=1, epsilon=1)",
    ),
)
def test_rewrites(before, after):
    check_pass("fold-affine", before, after)


@near_misses(
    mean_of_a_count=(X, "%a = dense(%x, f'[[1], [1]]')  %y = div(%a, f'3')"),
    count_of_scaled_bytes=(X, "%a = div(%x, f'255')  %y = dense(%a, f'[[1], [1]]')"),
    complement_that_is_tested=(X, "%a = sub(f'1', %x)  %b = dense(%a, f'[[0.1], [0.7]]')  %y = equal(%b, f'0')"),
    result_read_twice=(X, f"%a = dense(%x, {W})  %y = mul(%a, f'2')", "%y, %a"),
    activation_between=(
        X,
        f"""%a = dense(%x, {W}, activation="relu")
           %y = mul(%a, f'-2')""",
    ),
    varies_along_the_batch=("%x: float32[2, 2]", f"%a = dense(%x, {W})  %y = mul(%a, f'[[2], [3]]')"),
    reshape_that_mixes_channels=(
        "%x: float32[3, 2]",
        f"%a = dense(%x, {W})  %b = reshape(%a, i'[2, 3]')  %y = add(%b, f'[[1], [2]]')",
    ),
    constant_numerator=(X, f"%a = dense(%x, {W})  %y = div(f'2', %a)"),
    division_by_zero=(X, f"%a = dense(%x, {W})  %y = div(%a, f'[0, 1]')"),
    weights_that_would_overflow=(X, f"%a = dense(%x, {W})  %y = mul(%a, f'3e38')"),
    shift_before_padding=(LINE, "%a = add(%x, f'1')  %y = conv(%a, w'3, 2, 2', strides=[1], pads=[[1, 1]])"),
    shift_before_a_transposed_conv=(LINE, "%a = add(%x, f'1')  %y = conv_transpose(%a, w'3, 2, 2', strides=[2])"),
    large_shift_before=(X, f"%a = sub(%x, f'1e6')  %y = dense(%a, {W})"),
    weights_too_large_to_copy=(
        "%x: float32[n, 3000]",
        "%w = constant float32[3000, 3000] 0.5  %a = dense(%x, %w)  %y = mul(%a, f'2')",
    ),
    large_shared_weights=(
        "%x: float32[n, 200]",
        "%w = constant float32[200, 200] 0.5  %a = dense(%x, %w)  %b = mul(%a, f'2')  %y = dense(%b, %w)",
    ),
    zero_point_is_no_bias=(
        "%x: uint8[1, n, 1]",
        """%w = constant uint8[1, 1, 1] 3
           %z = constant uint8[] 1
           %c = constant int32[] 2
           %a = conv_integer(%x, %w, %z, strides=[1])
           %y = add(%a, %c)""",
    ),
)
def test_near_misses_stay(text):
    check_unchanged("fold-affine", text)


@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("op", ["conv", "conv_transpose"])
@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
def test_both_sides_of_every_kind_of_convolution(layout, op, groups):
    last = layout == "channels_last"
    within, across = (4 // groups, 8) if op == "conv" else (8 // groups, 4)
    weights = f"3, {within}, {across}" if last else f"{across}, {within}, 3"
    column = "" if last else ", 1"
    shift = f"w'4{column}'" if op == "conv" else "f'0'"
    before = graph(
        "%x: float32[2, n, 4]" if last else "%x: float32[2, 4, n]",
        f"""%a = mul(%x, w'4{column}')
            %b = add(%a, {shift})
            %c = {op}(%b, w'{weights}', w'8', strides=[2], groups={groups}, layout="{layout}")
            %d = mul(%c, w'8{column}')
            %y = add(%d, w'8{column}')""",
    )
    folded = run_pass("fold-affine", before)
    assert folded.count_ops() == 1
    assert_same_values(parse(before), folded, atol=1e-5)


@rewrites(
    into_the_scales=(
        "%x: float32[n, 2]",
        "%w = dequantize(s'[[1, 2], [3, 4]]', f'0.5')  %a = dense(%x, %w)  %y = mul(%a, f'[2, -4]')",
        "%w = dequantize(s'[[1, -2], [3, -4]]', f'[1, 2]', s'[0, 0]', axis=1)  %y = dense(%x, %w)",
    ),
    lowest_qvalue=(
        "%x: float32[n, 2]",
        "%w = dequantize(s'[[-128], [3]]', f'0.5')  %a = dense(%x, %w)  %y = neg(%a)",
        "%w = dequantize(s'[[127], [-4]]', f'0.5', s'-1')  %y = dense(%x, %w)",
    ),
    bias=(
        "%x: float32[n, 2]",
        "%a = dense(%x, w'2, 2')  %t = dequantize(c'[[5, 6]]', f'0.5')  %y = add(%a, %t)",
        "%t = dequantize(c'[5, 6]', f'0.5')  %y = dense(%x, w'2, 2', %t)",
    ),
)
def test_quantised_weights_keep_their_values(before, after):
    check_pass("fold-affine", before, after)
