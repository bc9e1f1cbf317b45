import pytest

from tests.support.cases.case_builder import op
from tests.support.decompositions.cases import decomposed


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bqhd,bkhd->bhqk", ["n, m, 2, 3", "n, 4, 2, 3"]),
        ("abc,cde->aebd", ["n, m, 3", "3, 2, 4"]),
        ("ij,jk,kl->li", ["n, 4", "4, 3", "3, 2"]),
        ("bij,bjk->bki", ["n, 3, 1", "1, 4, 2"]),
        ("i,j->ji", ["n", "3"]),
        ("i,i->", ["n", "n"]),
        (",ij->j", ["", "n, 2"]),
        ("iji,jk->ik", ["n, 2, n", "2, 3"]),
        ("iii->", ["3, 3, 3"]),
    ],
)
def test_einsum_vanishes(equation, shapes):
    assert not decomposed(op(f'einsum equation="{equation}"', *(f"float32[{shape}]" for shape in shapes)))
