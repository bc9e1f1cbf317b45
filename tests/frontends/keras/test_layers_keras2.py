"""Each built-in layer of Keras 2, in both formats."""

import pytest
import tf_keras

from tests.support.keras.catalogue import cases_for
from tests.support.keras.witness import QUIET, check

pytestmark = QUIET


@pytest.mark.parametrize("case", cases_for(tf_keras), ids=lambda case: case.kind)
def test_matches_keras(case, tmp_path):
    check(case.model(tf_keras), case.arrays, tmp_path, case.suffixes)
