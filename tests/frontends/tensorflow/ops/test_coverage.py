import importlib

import pytest
from tensorflow.python.framework import op_def_registry

from irc.frontends.tensorflow import ops
from irc.frontends.tensorflow.lowering import INPUT_RANKS, LOWERINGS, SourceNode
from irc.ir import DType, ModelError


def test_every_lowering_has_a_case():
    families = {lowering.__module__ for lowering in LOWERINGS.values() if lowering.__module__.startswith(ops.__name__)}
    tests = [importlib.import_module(f"{__package__}.test_{family.rpartition('.')[2]}") for family in families]
    tested = {case.op for module in tests for case in module.CASES}
    registered = {op for op, lowering in LOWERINGS.items() if lowering.__module__ in families}
    assert registered - tested == set()


def test_ranks_are_stated_for_real_ops_only():
    assert [op for op in INPUT_RANKS if op not in LOWERINGS or not op_def_registry.get(op)] == []


@pytest.mark.parametrize(
    ("read", "problem"),
    [
        (lambda node: node.integer("absent"), "'absent' is missing"),
        (lambda node: node.integer("flag"), "'flag' must be an integer"),
        (lambda node: node.text("T"), "'T' must be a string"),
        (lambda node: node.integers("floats"), "'floats' must be a list of integers"),
    ],
)
def test_a_bad_attribute_names_itself_and_its_node(read, problem):
    node = SourceNode("conv1", "Conv2D", {"flag": True, "T": DType.FLOAT32, "floats": [1.0]})
    with pytest.raises(ModelError, match=rf"node 'conv1' \(Conv2D\): the attribute {problem}"):
        read(node)
