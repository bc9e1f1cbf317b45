"""Products and lookups straight from values of 4 and 8 bits."""

import attrs
import numpy as np
import pytest

from irc.ir import ExecutionError
from tests.support.c.batches import CHECKED, ON_X86, OTHERS, Batch
from tests.support.cases.compressed_cases import EXACT, ROUNDED

# One for each kernel: a lone row, tiles that the rows do not fill, and more rows than are decoded or cached at once.
ROW_COUNTS = (0, 1, 7, 250)


def batch_for(build):
    """Unrolled, the tiles would take several times as long to compile."""
    rolled = attrs.evolve(build, flags=(*build.flags, "-DUNROLLED="))
    return Batch({layer: layer.module() for layer in (*EXACT, *ROUNDED)}, rolled, level=2, trimmed=True)


@pytest.fixture(scope="module")
def batch():
    return batch_for(CHECKED)


def check(batch, layer, counts):
    for count in counts:
        feeds = layer.feeds(count)
        layer.check(batch.run(layer, feeds, threads=2), feeds, layer.rounds)


@pytest.mark.parametrize("layer", [*EXACT, *ROUNDED], ids=str)
def test_values(batch, layer):
    assert batch.code_of(layer).count("CALL(multiply_rounded" if layer.rounds else "CALL(multiply_blocks") == 2
    check(batch, layer, ROW_COUNTS)


@pytest.mark.slow
@pytest.mark.skipif(not ON_X86, reason="cross-compiles from x86-64")
@pytest.mark.parametrize(("name", "isa"), [("haswell", "avx2"), ("clang", "generic"), ("aarch64", "neon")])
def test_other_instruction_sets(name, isa):
    batch = batch_for(attrs.evolve(OTHERS[name], isas=(isa,)))
    for layer in (*EXACT, *ROUNDED):
        check(batch, layer, (1, 13) if layer.rounds else (1, 5, 13))


@pytest.mark.parametrize("count", [1, 7])
@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_rounding_hides_no_nan_or_infinity(batch, fault, count):
    layer = ROUNDED[0]
    feeds = layer.feeds(count)
    feeds["x"][-1, 37] = fault
    activated, *_ = batch.run(layer, feeds)
    assert np.isnan(activated[-1]).all()
    assert np.isfinite(activated[:-1]).all()


@pytest.mark.parametrize("size", [0, 1e-30, 1e30])
def test_rounding_takes_inputs_of_any_size(batch, size):
    layer = ROUNDED[0]
    feeds = layer.feeds(2)
    _, usual, _ = batch.run(layer, feeds)
    _, scaled, _ = batch.run(layer, feeds | {"x": feeds["x"] * np.float32(size)})
    np.testing.assert_allclose(scaled, usual * size, atol=0.01 * size)


@pytest.mark.parametrize("index", [96, -97])
def test_a_lookup_checks_its_indices(batch, index):
    with pytest.raises(ExecutionError, match="out of range"):
        batch.run(EXACT[0], EXACT[0].feeds(1) | {"ids": np.int32([3, index])})
