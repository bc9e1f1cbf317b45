import pytest

from tests.backends.c.batches import need
from tests.frontends.onnx.node_suite import REFUSED, faults

REFUSED_IN_C = REFUSED | {}


@pytest.mark.slow
def test_every_onnx_case_passes_or_is_listed():
    need("cc")
    assert faults("c", REFUSED_IN_C) == {}
