from irc.testing import check_pass, check_unchanged
from tests.support.passes import graph, rewrites

X = "%x: float32[n, 4]"
SOURCE = 'format="onnx", op="Fused"'


@rewrites(
    one_result=(
        X,
        f"%a = neg(%x)  %b = origin(%a, %x, {SOURCE}, count=1)  %y = exp(%b)",
        "%a = neg(%x)  %y = exp(%a)",
    ),
    two_results=(
        X,
        f"%a = neg(%x)  %b = exp(%x)  %c, %d = origin(%a, %b, %x, {SOURCE}, count=2)  %y = sub(%d, %c)",
        "%a = neg(%x)  %b = exp(%x)  %y = sub(%b, %a)",
    ),
    what_only_the_source_op_read=(
        X,
        f"%a = neg(%x)  %packed = exp(%x)  %y = origin(%a, %packed, {SOURCE}, count=1)",
        "%y = neg(%x)",
    ),
)
def test_rewrites(before, after):
    check_pass("drop-origins", before, after)


def test_a_graph_without_origins_stays():
    check_unchanged("drop-origins", graph(X, "%y = neg(%x)"))
