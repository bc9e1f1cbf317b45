from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 2, 3]"
ROWS = "f'[[0], [1], [2], [3], [4], [5]]'"


@rewrites(
    flatten=(
        X,
        f"%a = transpose(%x, perm=[0, 2, 1])  %b = reshape(%a, i'[-1, 6]')  %y = dense(%b, {ROWS})",
        "%b = reshape(%x, i'[-1, 6]')  %y = dense(%b, f'[[0], [2], [4], [1], [3], [5]]')",
    ),
)
def test_rewrites(before, after):
    check_pass("fold-transposes", before, after)


@near_misses(
    moves_the_batch=(X, f"%a = transpose(%x, perm=[1, 0, 2])  %b = reshape(%a, i'[-1, 6]')  %y = dense(%b, {ROWS})"),
    moves_elements_between_rows=(
        X,
        "%a = transpose(%x, perm=[0, 2, 1])  %b = reshape(%a, i'[-1, 3]')  %y = dense(%b, w'3, 1')",
    ),
    features_read_twice=(
        X,
        f"%a = transpose(%x, perm=[0, 2, 1])  %b = reshape(%a, i'[-1, 6]')  %y = dense(%b, {ROWS})",
        "%y, %b",
    ),
)
def test_near_misses_stay(text):
    check_unchanged("fold-transposes", text)
