import pytest

from tests.support.c.batches import need
from tests.support.onnx.node_suite import REFUSED, check_case, each_case

REFUSED_IN_C = REFUSED | {
    r"(sequence_map|sequence_insert|split_to_sequence)_.*|identity_(sequence|opt)|if_seq|loop11": "no sequences",
    r"optional_get_element_(optional_)?sequence": "no sequences",
    r"det_.*": "det",
    r"unique_.*": "unique",
    r"resize_downsample_.*_antialias": "resize",
    r"stft": "no complex numbers",
}


@pytest.mark.slow
@each_case
def test_passes_or_is_listed(name):
    need("cc")
    check_case(name, "c", REFUSED_IN_C)
