from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

QVALUES = "%x: uint8[n, 2]"
WEIGHTS = "s'[[1, 2], [-3, 4]]'"
LAYER = f"""%a = dequantize(%x, f'0.5', u'7')  %w = dequantize({WEIGHTS}, f'[0.25, 0.125]', axis=1)
    %s = dense(%a, %w, f'[1, -2]', activation="relu")"""


@rewrites(
    dense=(
        QVALUES,
        f"{LAYER}  %y = quantize(%s, f'2', u'9', dtype=uint8)",
        f"""%a = dequantize(%x, f'1', u'7')  %w = dequantize({WEIGHTS}, f'[1, 1]', s'[0, 0]', axis=1)
            %s = dense(%a, %w, f'[8, -32]')  %m = mul(%s, f'[0.0625, 0.03125]')  %c = clip(%m, low=0, high=246)
            %y = quantize(%c, f'1', u'9', dtype=uint8)""",
    )
)
def test_rewrites(before, after):
    check_pass("sum-quantized", before, after)


@near_misses(float_result=(QVALUES, LAYER, "%s"))
def test_near_misses(text):
    check_unchanged("sum-quantized", text)
