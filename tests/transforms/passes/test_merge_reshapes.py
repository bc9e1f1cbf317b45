from irc.testing import check_pass, check_unchanged
from tests.support.passes import near_misses, rewrites

X = "%x: float32[n, 4]"
CUBE = "%x: float32[n, m, 4]"


@rewrites(
    transposes=(
        CUBE,
        "%a = transpose(%x, perm=[1, 0, 2])  %y = transpose(%a, perm=[0, 2, 1])",
        "%y = transpose(%x, perm=[1, 2, 0])",
    ),
    batched_product=(
        "%x: float32[2, 3, n, 4], %w: float32[6, 4, 5]",
        "%a = reshape(%x, i'[6, -1, 4]')  %p = matmul(%a, %w)  %y = reshape(%p, i'[2, 3, -1, 5]')",
        "%r = reshape(%w, i'[2, 3, 4, 5]')  %y = matmul(%x, %r)",
    ),
    inverse_transposes=(CUBE, "%a = transpose(%x, perm=[1, 2, 0])  %y = transpose(%a, perm=[2, 0, 1])", "%x"),
    reshapes=(X, "%a = reshape(%x, i'[-1]')  %y = reshape(%a, i'[-1, 2]')", "%y = reshape(%x, i'[-1, 2]')"),
    unsqueezes=(CUBE, "%a = unsqueeze(%x, axes=[1])  %y = unsqueeze(%a, axes=[0])", "%y = unsqueeze(%x, axes=[0, 2])"),
    there_and_back=(CUBE, "%a = unsqueeze(%x, axes=[1])  %y = squeeze(%a, axes=[1])", "%x"),
    transpose_of_unit_axes=(
        "%x: float32[n, 1, 4]",
        "%a = transpose(%x, perm=[0, 2, 1])  %y = squeeze(%a, axes=[2])",
        "%y = squeeze(%x, axes=[1])",
    ),
    one_dynamic_size=(
        X,
        "%s = shape(%x)  %n = gather(%s, i'[0]')  %t = concat(%n, i'[2, 2]', axis=0)  %y = reshape(%x, %t)",
        "%y = reshape(%x, i'[-1, 2, 2]')",
    ),
    dense_over_batch_axes=(
        "%x: float32[2, n, 4]",
        "%a = reshape(%x, i'[-1, 4]')  %b = dense(%a, w'4, 3')  %y = reshape(%b, i'[2, -1, 3]')",
        "%y = dense(%x, w'4, 3')",
    ),
)
def test_rewrites(before, after):
    check_pass("merge-reshapes", before, after)


@near_misses(
    two_dynamic_sizes=(CUBE, "%s = shape(%x)  %t = gather(%s, i'[1, 0, 2]')  %y = reshape(%x, %t)"),
    dynamic_size_beside_zero=("%x: float32[n, 0]", "%s = shape(%x)  %t = gather(%s, i'[1, 0]')  %y = reshape(%x, %t)"),
    transpose_that_moves_elements=(X, "%a = transpose(%x, perm=[1, 0])  %y = reshape(%a, i'[-1]')"),
    product_with_other_batch_axes=(
        "%x: float32[3, 2, n, 4], %w: float32[6, 4, 5]",
        "%a = reshape(%x, i'[6, -1, 4]')  %p = matmul(%a, %w)  %y = reshape(%p, i'[2, 3, -1, 5]')",
    ),
    dense_over_other_features=(
        "%x: float32[2, 4, 2]",
        "%a = reshape(%x, i'[-1, 4]')  %b = dense(%a, w'4, 2')  %y = reshape(%b, i'[2, 2, 2]')",
    ),
)
def test_near_misses_stay(text):
    check_unchanged("merge-reshapes", text)
