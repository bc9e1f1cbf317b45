"""Each built-in layer of Keras 3, in both formats."""

import keras
import pytest

from tests.support.keras.catalogue import cases_for
from tests.support.keras.witness import QUIET, check

pytestmark = QUIET


@pytest.mark.parametrize("case", cases_for(keras), ids=lambda case: case.kind)
def test_matches_keras(case, tmp_path):
    check(case.model(keras), case.arrays, tmp_path, case.suffixes)
