from irc.ir import parse
from irc.testing import assert_same_values, check_pass, check_unchanged, run_pass
from tests.support.passes import graph, near_misses, rewrites

X = "%x: float32[n, 4]"
XZ = "%x: float32[n, 4], %z: float32[n, 4]"


@rewrites(
    contraction=(
        XZ,
        '%y = einsum(%x, %z, equation="ik,jk->ij")',
        "%t = transpose(%z, perm=[1, 0])  %y = matmul(%x, %t)",
    ),
)
def test_rewrites(before, after):
    check_pass("lower-einsum", before, after)


@near_misses(
    no_summed_axis=(XZ, '%y = einsum(%x, %z, equation="ik,ik->ik")'),
    three_operands=(XZ, '%y = einsum(%x, %z, %z, equation="ik,jk,jk->ij")'),
)
def test_near_misses_stay(text):
    check_unchanged("lower-einsum", text)


def test_the_pipeline_finds_the_attention_that_keras_writes():
    text = graph(
        "%q: float32[n, m, 2, 4], %k: float32[n, m, 2, 4], %v: float32[n, m, 2, 4]",
        """%s = mul(%q, f'0.5')
           %a = einsum(%k, %s, equation="aecd,abcd->acbe")
           %p = softmax(%a, axis=3)
           %y = einsum(%p, %v, equation="acbe,aecd->abcd")""",
    )
    result = run_pass("default", text)
    assert "attention" in [node.op.name for node in result.walk()]
    assert_same_values(parse(text), result, atol=1e-5)
