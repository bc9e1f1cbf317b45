"""Seeded random models, in both formats, against the Keras that saved them."""

import keras
import pytest
import tf_keras

from irc.ir import ModelError
from tests.support.keras.compositions import ARRAYS, Composer
from tests.support.keras.witness import GENERATIONS, QUIET, check

pytestmark = QUIET

# Here two functional models share a layer, and Keras 2 overwrites the connections of one use with the other's.
SPOILT_IN_HDF5 = {tf_keras: (13, 28), keras: ()}


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("k", GENERATIONS)
def test_matches_keras(k, seed, tmp_path):
    k.backend.clear_session()  # so that layers get the same names in any order of tests
    model = Composer(k, seed).model()
    if seed in SPOILT_IN_HDF5[k]:
        with pytest.raises(ModelError, match=r"save it as \.keras"):
            check(model, ARRAYS, tmp_path, [".h5"])
        check(model, ARRAYS, tmp_path, [".keras"])
    else:
        check(model, ARRAYS, tmp_path)
