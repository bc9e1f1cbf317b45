import tracemalloc

import numpy as np
import pytest

from irc.ir import ops
from irc.runtime.interpreter import evaluate
from tests.support.kernels import normal


@pytest.mark.parametrize("indices", [7, [[3, -1], [0, 3]]])
def test_a_gather_does_not_copy_a_transposed_table(indices):
    table = normal(64, 20_000).T
    tracemalloc.start()
    try:
        (rows,) = evaluate(ops.Gather(), [table, np.array(indices)])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(rows, table.take(indices, 0), strict=True)
    assert peak < table.nbytes / 10
