import numpy as np

from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: int64[n, 1]"
ENCODE = "%e = equal(%x, i'[0, 1]')  %h = cast(%e, dtype=float32)"
DENSE = "%y = dense(%h, f'[[1], [2]]', f'[10]')"
LOOK_UP = "%s = squeeze(%x, axes=[1])  %a = max(%s, i'-1')  %b = min(%a, i'2')  %y = gather(f'[[11], [12], [10]]', %b)"


@rewrites(
    by_cast=(X, f"{ENCODE}  {DENSE}", LOOK_UP),
    by_where=(X, f"%e = equal(%x, i'[0, 1]')  %h = where(%e, f'1', f'0')  {DENSE}", LOOK_UP),
)
def test_rewrites(before, after):
    check_pass("fold-one-hot", before, after, inputs={"x": np.arange(-4, 5)[:, None]})


@near_misses(
    other_classes=(X, f"%e = equal(%x, i'[1, 0]')  %h = cast(%e, dtype=float32)  {DENSE}"),
    smoothed=(X, f"%e = equal(%x, i'[0, 1]')  %h = where(%e, f'0.9', f'0.1')  {DENSE}"),
    two_indices_per_row=("%x: int64[n, 2]", f"{ENCODE}  {DENSE}"),
    infinite_weight=(X, f"{ENCODE}  %y = dense(%h, f'[[1], [inf]]')"),
)
def test_near_misses_stay(text):
    check_unchanged("fold-one-hot", text)
