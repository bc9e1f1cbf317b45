"""PyTorch's own op database: every float32 entry that exports is right, or is refused and listed here.

`IRC_TORCH_SAMPLES=8` tries more samples of each entry than CI has time for.
"""

import os

import pytest
import torch

from irc.ir import UnsupportedError
from tests.support.pytorch.compare import check_sample
from tests.support.pytorch.op_database import ENTRIES, samples

COUNT = int(os.environ.get("IRC_TORCH_SAMPLES", "3"))
REFUSALS = {
    "singular values and eigenvalues": """
        linalg.cond linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh linalg.matrix_norm linalg.matrix_rank
        linalg.matrix_rank.hermitian linalg.norm linalg.norm.subgradients_at_zero linalg.pinv linalg.pinv.hermitian
        linalg.pinv.singular linalg.svd linalg.svdvals norm.nuc pca_lowrank pinverse svd svd_lowrank""",
    "other factorisations": """
        geqrf linalg.householder_product linalg.ldl_factor linalg.ldl_factor_ex linalg.ldl_solve linalg.qr matrix_exp
        ormqr qr""",
    "special functions": """
        igamma igammac special.airy_ai special.bessel_j0 special.bessel_j1 special.bessel_y0 special.bessel_y1
        special.modified_bessel_k0 special.modified_bessel_k1 special.scaled_modified_bessel_k0
        special.scaled_modified_bessel_k1""",
    "for training": """
        nn.functional.linear_cross_entropy.chunked nn.functional.linear_cross_entropy.chunked_none""",
    "others": "_segment_reduce.lengths _segment_reduce.offsets hash_tensor histogram histogramdd masked_select",
}
REFUSED = {name for names in REFUSALS.values() for name in names.split()}
# These are refused for some of their arguments alone.
PARTLY_REFUSED = {"nn.functional.linear_cross_entropy.chunked", "nn.functional.linear_cross_entropy.chunked_none"}
PARTLY_REFUSED |= {"masked_select", "linalg.matrix_norm", "linalg.norm", "linalg.norm.subgradients_at_zero"}
# Their decompositions hold the ops of Core ATen that no entry exports as they are.
DECOMPOSED = """
    fft.irfft2 fft.rfft2 nn.functional.adaptive_avg_pool2d nn.functional.adaptive_avg_pool3d nn.functional.batch_norm
    nn.functional.conv_transpose2d nn.functional.dropout nn.functional.embedding_bag nn.functional.group_norm
    nn.functional.instance_norm nn.functional.max_pool3d nn.functional.pad.reflect nn.functional.pad.replicate
    nn.functional.pdist cdist log_softmax softmax fft.fft nn.functional.scaled_dot_product_attention
    nn.functional.bilinear nn.functional.rrelu"""
# Where integers follow other rules than floats.
INTEGRAL = """
    add arange bincount bitwise_and bitwise_left_shift bitwise_not bitwise_right_shift bitwise_xor clamp cumsum
    div.floor_rounding div.no_rounding_mode div.trunc_rounding fmod linspace matmul nn.functional.one_hot pow
    remainder scatter_reduce.mean sort sum tril_indices"""


def check_entry(name, exported):
    refusals = 0
    for sample in exported:
        try:
            check_sample(name, *sample)
        except UnsupportedError:
            if name not in REFUSED:
                raise
            refusals += 1
    assert refusals or name not in REFUSED - PARTLY_REFUSED, "it is no longer refused"


@pytest.mark.parametrize(
    "name", [name for name, entry in ENTRIES.items() if entry.supports_dtype(torch.float32, "cpu")]
)
def test_float32(name):
    if not (exported := samples(ENTRIES[name], COUNT)):
        pytest.skip("PyTorch does not export it")
    check_entry(name, exported)


@pytest.mark.parametrize("name", DECOMPOSED.split())
def test_decomposed_to_core_aten(name):
    exported = samples(ENTRIES[name], COUNT - 1, core=True)
    assert exported
    check_entry(name, exported)


@pytest.mark.parametrize("name", INTEGRAL.split())
def test_int64(name):
    exported = samples(ENTRIES[name], COUNT, torch.int64)
    assert exported
    check_entry(name, exported)
