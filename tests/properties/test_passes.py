"""Each pass, and the pipeline, keeps the IR valid and the values the same.

The interpreter checks every result against its type, so these also show that inferred types match what runs.
"""

import warnings

import numpy as np
from hypothesis import given

from irc.ir import verify
from irc.runtime import run
from irc.transforms import Numerics, PassManager, default_pipeline, parse_passes
from irc.transforms.base import PASSES
from irc.transforms.passes.prune import is_pruned
from tests.support.properties.graphs import graphs
from tests.support.properties.settings import examples

BUILT_IN = [
    name
    for name, pass_ in PASSES.items()
    if pass_.__module__.startswith("irc.transforms.passes.") and pass_.numerics != Numerics.LOSSY
]
ALONE = parse_passes(", ".join([*BUILT_IN, "layout(to=channels_first)"]))


def check(step):
    if step.changed:
        verify(step.module)
        if "pruned" in step.pass_.requires and "pruned" in step.pass_.preserves:
            assert is_pruned.holds(step.module), f"{step.pass_} left a dead node"


def transform(module, steps):
    """Whether the steps changed the module. A group that never converges is a failure."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return PassManager(module, [check]).run(steps)


@examples(25)
@given(graphs())
def test_each_pass_alone(example):
    for pass_ in ALONE:
        module = example.module.clone()
        if transform(module, [pass_]):
            example.check(run(module, example.inputs))
        else:
            assert module.count_ops() == example.module.count_ops(), f"{pass_} hid a change"


@examples(50)
@given(graphs())
def test_pipeline(example):
    module = example.module.clone()
    transform(module, default_pipeline())
    for sized in filter(
        None, (example, example.resized(n=0, m=4), example.resized(n=1, m=1), example.resized(n=4, m=7))
    ):
        sized.check(run(module, sized.inputs))
    assert not transform(module, default_pipeline())
    for passes in ("layout", "unroll-loops", "layout(to=channels_first)"):
        transform(module, parse_passes(f"{passes}, simplify"))
        example.check(run(module, example.inputs))


@examples(25)
@given(graphs())
def test_decomposed_graph_is_optimised_again(example):
    module = example.module.clone()
    transform(module, parse_passes("legalize, default"))
    example.check(run(module, example.inputs))


@examples(30)
@given(graphs())
def test_exact_pipeline_differs_by_the_order_of_sums_at_most(example):
    module = example.module.clone()
    transform(module, default_pipeline(1))
    outputs = run(module, example.inputs)
    for name, expected in example.expected.items():
        np.testing.assert_allclose(outputs[name], expected, 0, 2e-6 * example.magnitude, strict=True)
