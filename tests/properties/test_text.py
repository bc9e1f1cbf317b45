"""The text form round-trips."""

import numpy as np
from hypothesis import given

import irc
from irc.ir import read, write
from irc.runtime import run
from tests.support.properties.graphs import graphs
from tests.support.properties.settings import examples


@examples(20)
@given(graphs())
def test_written_module_reads_back_the_same(tmp_path_factory, example):
    for module in (example.module, irc.optimize(example.module)):
        path = tmp_path_factory.mktemp("text") / "model.ir"
        write(module, path)
        again = read(path)
        assert str(again) == str(module)
        np.testing.assert_equal(run(again, example.inputs), run(module, example.inputs))
