import itertools

import numpy as np
import pytest

from irc.runtime import run
from irc.testing import check_pass, check_unchanged, run_pass
from tests.support.passes import graph, near_misses, rewrites

X = "%x: float32[n, 4]"
XZ = "%x: float32[n, 4], %z: float32[n, 4]"
END = 2**63 - 1


@rewrites(
    different_axes=(
        X,
        """%a = slice(%x, i'[1]', i'[3]', axes=[1], steps=[1])
           %y = slice(%a, i'[0]', i'[2]', axes=[0], steps=[1])""",
        "%y = slice(%x, i'[0, 1]', i'[2, 3]', axes=[0, 1], steps=[1, 1])",
    ),
    dynamic_axis=(
        X,
        """%a = slice(%x, i'[1]', i'[-1]', axes=[0], steps=[1])
           %y = slice(%a, i'[1]', i'[-1]', axes=[0], steps=[1])""",
        "%y = slice(%x, i'[2]', i'[-2]', axes=[0], steps=[1])",
    ),
    reversed_twice=(
        X,
        """%a = slice(%x, i'[-1]', i'[-9]', axes=[1], steps=[-1])
           %y = slice(%a, i'[-1]', i'[-9]', axes=[1], steps=[-1])""",
        "%x",
    ),
    stop_past_any_tensor=("%x: float32[n, 256, 128]", "%y = slice(%x, i'[0]', i'[10**9]', axes=[0], steps=[1])", "%x"),
    within_one_part=(
        XZ,
        "%a = concat(%x, %z, axis=1)  %y = slice(%a, i'[5]', i'[7]', axes=[1], steps=[1])",
        "%y = slice(%z, i'[1]', i'[3]', axes=[1], steps=[1])",
    ),
    concats=(XZ, "%a = concat(%x, %z, axis=0)  %y = concat(%z, %a, axis=0)", "%y = concat(%z, %x, %z, axis=0)"),
    concat_of_split=(X, "%a, %b = split(%x, i'[1, 3]', axis=1)  %y = concat(%a, %b, axis=1)", "%x"),
    split_of_concat=(XZ, "%a = concat(%x, %z, axis=1)  %b, %y = split(%a, i'[4, 4]', axis=1)", "%z"),
)
def test_rewrites(before, after):
    check_pass("merge-slices", before, after)


@near_misses(
    from_the_end_of_a_dynamic_axis=(
        X,
        """%a = slice(%x, i'[0]', i'[3]', axes=[0], steps=[1])
           %y = slice(%a, i'[0]', i'[-1]', axes=[0], steps=[1])""",
    ),
    stop_that_a_tensor_may_pass=(X, "%y = slice(%x, i'[0]', i'[10**9]', axes=[0], steps=[1])"),
    across_parts=(XZ, "%a = concat(%x, %z, axis=1)  %y = slice(%a, i'[3]', i'[5]', axes=[1], steps=[1])"),
    concats_on_different_axes=(XZ, "%a = concat(%x, %z, axis=0)  %y = concat(%a, %a, axis=1)"),
    parts_swapped=(X, "%a, %b = split(%x, i'[2, 2]', axis=1)  %y = concat(%b, %a, axis=1)"),
    split_elsewhere=(XZ, "%a = concat(%x, %z, axis=1)  %b, %y = split(%a, i'[3, 5]', axis=1)"),
)
def test_near_misses_stay(text):
    check_unchanged("merge-slices", text)


@pytest.mark.parametrize("size", ["n", "6"])
def test_any_two_slices_keep_their_elements(size):
    cuts = list(itertools.product([0, 2, -3], [END, 4, -1, -END], [1, 2, -1]))
    pairs = list(itertools.product(cuts, cuts))[::5]
    lines = [
        f"%a{i} = slice(%x, i'[{a}]', i'[{b}]', axes=[0], steps=[{c}])"
        f"%y{i} = slice(%a{i}, i'[{d}]', i'[{e}]', axes=[0], steps=[{f}])"
        for i, ((a, b, c), (d, e, f)) in enumerate(pairs)
    ]
    text = graph(f"%x: int64[{size}]", " ".join(lines), ", ".join(f"%y{i}" for i in range(len(pairs))))
    merged = run_pass("merge-slices", text)
    assert merged.count_ops() < 2 * len(pairs)
    for length in (0, 1, 3, 9) if size == "n" else (6,):
        x = np.arange(length)
        for (first, second), y in zip(pairs, run(merged, {"x": x}).values(), strict=True):
            np.testing.assert_array_equal(y, x[slice(*first)][slice(*second)])
