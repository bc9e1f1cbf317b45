from irc.testing import check_pass, check_unchanged
from tests.support.passes import graph, near_misses, rewrites

X = "%x: float16[n, 2], %w: float16[2, 2]"
PRODUCT = "%xs = cast(%x, dtype=float32)  %ws = cast(%w, dtype=float32)  %a = matmul(%xs, %ws)"


@rewrites(
    what_follows_a_layer=(
        X,
        "%a = matmul(%x, %w)  %b = relu(%a)  %c = transpose(%b, perm=[1, 0])  %y = softmax(%c, axis=0)",
        f"""{PRODUCT}  %b = relu(%a)  %c = transpose(%b, perm=[1, 0])  %d = softmax(%c, axis=0)
            %y = cast(%d, dtype=float16)""",
    ),
    a_widening_cast_goes=(
        X,
        "%a = matmul(%x, %w)  %b = cast(%a, dtype=float32)  %y = neg(%b)",
        f"{PRODUCT}  %y = neg(%a)",
    ),
    a_cache_stays_narrow=(
        X,
        "%a = matmul(%x, %w)  %y = concat(%x, %a, axis=0)",
        f"{PRODUCT}  %b = cast(%a, dtype=float16)  %y = concat(%x, %b, axis=0)",
    ),
    what_is_soon_rounded_stays_narrow=(
        X,
        "%a = matmul(%x, %w)  %b = abs(%a)  %y = floor(%b)",
        f"{PRODUCT}  %h = cast(%a, dtype=float16)  %b = abs(%h)  %y = floor(%b)",
    ),
)
def test_rewrites(before, after):
    check_pass("widen-float16", before, after, rtol=2e-3, atol=2e-3)  # two units in float16's last place


def test_a_result_that_is_also_returned_is_rounded_there_alone():
    before = graph(X, "%a = matmul(%x, %w)  %y = abs(%a)", "%y, %a")
    body = f"{PRODUCT}  %h = cast(%a, dtype=float16)  %b = abs(%a)  %y = cast(%b, dtype=float16)"
    check_pass("widen-float16", before, graph(X, body, '%y, %h as "a"'), rtol=1e-3, atol=0)


@near_misses(
    no_layer=(X, "%a = add(%x, h'1024')  %y = sub(%a, h'1024')"),
    the_source_rounds=(
        "%x: float32[n, 2]",
        """%a = matmul(%x, w'2, 2')  %b = cast(%a, dtype=float16)  %y = cast(%b, dtype=float32)""",
    ),
)
def test_near_misses_stay(text):
    check_unchanged("widen-float16", text)
