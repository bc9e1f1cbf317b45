"""Native packages compute what the interpreter does. Each example runs the C compiler, so these are slow."""

import pytest
from hypothesis import given

import irc
from tests.backends.op_cases import CASES
from tests.properties.graphs import graphs
from tests.properties.settings import examples

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_op(build, case):
    package = build(case.module(), native=True)
    for seed in (0, 1):  # the second run replays the chains on other data
        feeds = case.feeds(seed)
        case.check(list(package.run(feeds).values()), feeds)


@examples(60)
@given(graphs())
def test_random_graph(tmp_path_factory, example):
    out = tmp_path_factory.mktemp("native") / "model"
    package = irc.load_package(irc.compile(example.module, out=out, native=True, level=0).out)
    package.run({name: x[::-1] if x.ndim and x.dtype.kind == "f" else x for name, x in example.inputs.items()})
    example.check(package.run(example.inputs))
