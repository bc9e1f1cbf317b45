from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
LONG = "%x: int64[n]"


@rewrites(
    round_trip_through_a_wider_type=(X, "%a = cast(%x, dtype=float64)  %y = cast(%a, dtype=float32)", "%x"),
    bool_through_integer=(
        "%x: bool[n]",
        "%a = cast(%x, dtype=int8)  %y = cast(%a, dtype=float32)",
        "%y = cast(%x, dtype=float32)",
    ),
    bytes_through_float=(
        "%x: uint8[n]",
        "%a = cast(%x, dtype=float16)  %y = cast(%a, dtype=int32)",
        "%y = cast(%x, dtype=int32)",
    ),
    index_of_a_static_axis=(
        X,
        "%i = argmax(%x, axis=1)  %a = cast(%i, dtype=int32)  %y = cast(%a, dtype=int64)",
        "%y = argmax(%x, axis=1)",
    ),
)
def test_rewrites(before, after):
    check_pass("merge-casts", before, after)


@near_misses(
    through_int32=(LONG, "%a = cast(%x, dtype=int32)  %y = cast(%a, dtype=int64)"),
    through_float64=(LONG, "%a = cast(%x, dtype=float64)  %y = cast(%a, dtype=int64)"),
    through_unsigned=(LONG, "%a = cast(%x, dtype=uint64)  %y = cast(%a, dtype=float32)"),
    through_float16=(X, "%a = cast(%x, dtype=float16)  %y = cast(%a, dtype=float32)"),
    through_bfloat16=(X, "%a = cast(%x, dtype=bfloat16)  %y = cast(%a, dtype=float32)"),
    truncation=(X, "%a = cast(%x, dtype=int64)  %y = cast(%a, dtype=float32)"),
    through_bool=("%x: uint8[n]", "%a = cast(%x, dtype=bool)  %y = cast(%a, dtype=uint8)"),
    float_out_of_range=("%x: int16[n]", "%a = cast(%x, dtype=float32)  %y = cast(%a, dtype=int8)"),
    index_of_a_dynamic_axis=(X, "%i = argmax(%x, axis=0)  %a = cast(%i, dtype=int32)  %y = cast(%a, dtype=int64)"),
)
def test_near_misses_stay(text):
    check_unchanged("merge-casts", text)
