from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

INPUTS = "%q: float32[2, 6, n, 4], %k: float32[2, 2, m, 4], %v: float32[2, 2, m, 4]"
ATTEND = "%y = attention(%q, %rk, %rv, scale=0.5)"
GROUPED = "%y = attention(%q, %k, %v, scale=0.5, group=3)"
PASSES = "share-heads, merge-reshapes, remove-no-ops"


def repeated(x, axis=2, op="expand"):
    counts = [3 if other == axis else 1 for other in range(5)]
    return f"""%u{x} = unsqueeze(%{x}, axes=[{axis}])  %e{x} = {op}(%u{x}, i'{counts}')
               %r{x} = reshape(%e{x}, i'[2, 6, -1, 4]')\n"""


def detour(rows, columns="i'[2, 6, 4, -1]'"):
    return f"""%a = reshape(%k, {rows})  %b = transpose(%a, perm=[0, 2, 1])  %c = reshape(%b, {columns})
               %d = transpose(%c, perm=[0, 1, 3, 2])  %y = attention(%q, %d, %k, scale=0.5)"""


HEADS = "%q: float32[2, 6, n, 4], %k: float32[2, 6, m, 4]"
# The exporter's `[-1, m, 4]`, in which ONNX reads an `m` of 0 as the size that was there.
ASKED = """%shape = shape(%k)  %m = gather(%shape, i'2')  %none = equal(%m, i'{}')  %size = where(%none, i'6', %m)
           %one = reshape(%size, i'[1]')  %target = concat(i'[-1]', %one, i'[4]', axis=0)
           %swapped = gather(%shape, i'[0, 1, 3, 2]')\n"""


@rewrites(
    expanded=(INPUTS, repeated("k") + repeated("v") + ATTEND, GROUPED),
    tiled=(INPUTS, repeated("k", op="tile") + repeated("v", op="tile") + ATTEND, GROUPED),
    one_head=(
        "%q: float32[2, 3, n, 4], %k: float32[2, 1, m, 4], %v: float32[2, 1, m, 4]",
        f"%rk = expand(%k, i'[3, 1, 1]')  %rv = expand(%v, i'[3, 1, 1]')  {ATTEND}",
        GROUPED,
    ),
    merged_and_split=(HEADS, detour("i'[12, -1, 4]'"), "%y = attention(%q, %k, %k, scale=0.5)"),
    merged_by_a_size=(HEADS, ASKED.format(0) + detour("%target", "%swapped"), "%y = attention(%q, %k, %k, scale=0.5)"),
)
def test_rewrites(before, after):
    check_pass(PASSES, before, after)


@near_misses(
    heads_in_turns=(INPUTS, repeated("k", axis=1) + repeated("v", axis=1) + ATTEND),
    only_keys=(f"{INPUTS}, %rv: float32[2, 6, m, 4]", repeated("k") + ATTEND),
    other_matrices=(HEADS, detour("i'[6, -1, 4]'")),
    another_size=(HEADS, ASKED.format(3) + detour("%target", "%swapped")),
)
def test_near_misses(text):
    check_unchanged("share-heads", text)
