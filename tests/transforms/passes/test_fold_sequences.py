from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
XZ = "%x: float32[n, 4], %z: float32[n, 4]"


@rewrites(
    stacked=(
        XZ,
        """%e = sequence_empty(dtype=float32)
           %a = sequence_insert(%e, %x)
           %b = sequence_insert(%a, %z, i'0')
           %y = sequence_concat(%b, axis=0, stack=true)""",
        "%a = unsqueeze(%z, axes=[0])  %b = unsqueeze(%x, axes=[0])  %y = concat(%a, %b, axis=0)",
    ),
    erased_and_picked=(
        XZ,
        "%a = sequence_of(%x, %z, %x)  %b = sequence_erase(%a, i'-1')  %y = sequence_at(%b, i'-1')",
        "%z",
    ),
    length=(XZ, "%a = sequence_of(%x, %z)  %y = sequence_length(%a)", "%y = constant int64[] 2"),
    picked_from_a_split=(
        X,
        "%a = sequence_split(%x, axis=1)  %y = sequence_at(%a, i'2')",
        "%y = gather(%x, i'2', axis=1)",
    ),
    length_of_a_split=(
        X,
        "%a = sequence_split(%x, i'[1, 3]', axis=1)  %y = sequence_length(%a)",
        "%y = constant int64[] 2",
    ),
)
def test_rewrites(before, after):
    check_pass("fold-sequences", before, after)


@near_misses(
    position_from_an_input=("%x: float32[n], %i: int64[]", "%a = sequence_of(%x, %x)  %y = sequence_at(%a, %i)"),
    position_out_of_range=(X, "%a = sequence_of(%x)  %y = sequence_at(%a, i'1')"),
    pieces_of_given_sizes=(X, "%a = sequence_split(%x, i'[1, 3]', axis=1)  %y = sequence_at(%a, i'1')"),
)
def test_near_misses_stay(text):
    check_unchanged("fold-sequences", text)
