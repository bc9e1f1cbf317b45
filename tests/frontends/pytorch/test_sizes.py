"""Dynamic sizes, with the ranges, equalities and guards that they were exported under."""

import pytest
import torch
from torch.export import Dim

import irc
from irc.ir import ExecutionError, OptionError
from tests.support.pytorch.programs import DYNAMIC, check, export, noise, op_names, results_of


class Pair(torch.nn.Module):
    def forward(self, x, y):
        return x.sum() + y.sum()


@pytest.fixture(scope="module")
def related():
    size = Dim("size", min=3, max=9)
    return torch.export.export(
        Pair(), (noise(4, 2), noise(9, 4)), dynamic_shapes=({0: size}, {0: 2 * size + 1, 1: size})
    )


def test_sizes_within_their_ranges_run(related):
    assert results_of(irc.load(related), torch.ones(9, 2), torch.ones(19, 9))["output_0"] == 189


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ((2, 2), (5, 2), "axis 0 of 'x' must be at least 3"),
        ((10, 2), (21, 10), "axis 0 of 'x' must be at most 9"),
        ((4, 2), (8, 4), r"axis 0 of 'y' must be 2 \* n \+ 1, where n is axis 0 of 'x'"),
        ((4, 2), (9, 5), "must have shape"),
    ],
)
def test_other_sizes_fail_the_run(related, x, y, message):
    with pytest.raises((ExecutionError, ValueError), match=message):
        results_of(irc.optimize(irc.load(related)), torch.ones(x), torch.ones(y))


def test_a_size_that_is_fixed_for_one_input_is_for_all(related):
    module = irc.optimize(irc.load(related, input_shapes={"x": [5, 2]}))
    assert [value.shape for value in module.inputs.values()] == [(5, 2), (11, 5)]
    assert "guard" not in op_names(module)


@pytest.mark.parametrize(
    ("shape", "message"), [([12, 2], "at most 9"), ([4, 3], "dynamic_shapes"), ([4], "exported as")]
)
def test_shapes_that_the_export_rules_out_are_refused(related, shape, message):
    with pytest.raises(OptionError, match=message):
        irc.load(related, input_shapes={"x": shape})


def test_a_branch_that_tracing_took_is_guarded():
    class Branching(torch.nn.Module):
        def forward(self, batch):
            return batch["x"] * 2 if batch["x"].shape[0] % 2 == 0 else batch["x"]

    module = irc.load(torch.export.export(Branching(), ({"x": noise(4)},), dynamic_shapes=({"x": {0: DYNAMIC}},)))
    assert results_of(module, torch.ones(6))["output_0"].tolist() == [2] * 6
    for size in 1, 5:
        with pytest.raises(ExecutionError, match="exported on the condition"):
            results_of(module, torch.ones(size))


@pytest.mark.parametrize("strict", [False, True])
def test_guards_find_inputs_of_every_kind(strict):
    class Many(torch.nn.Module):
        def forward(self, nested, *rest, named, **others):
            return [x * 2 if x.shape[0] % 2 == 0 else x for x in (nested["A b"][0], rest[0], named, others["z"])]

    tensors = [noise(size) for size in (4, 6, 8, 10)]
    for x in tensors:
        torch._dynamo.maybe_mark_dynamic(x, 0)
    arguments, keywords = ({"A b": tensors[:1]}, tensors[1]), {"named": tensors[2], "z": tensors[3]}
    module = irc.load(torch.export.export(Many(), arguments, keywords, strict=strict))
    assert len(results_of(module, *tensors[::-1])) == 4
    for odd in range(4):
        with pytest.raises(ExecutionError, match="exported on the condition"):
            results_of(module, *(noise(5 if index == odd else 4) for index in range(4)))


def test_a_dynamic_size_may_be_one():
    check(lambda x: x.squeeze(1).transpose(0, 1).reshape(-1), noise(2, 1, 3), tried=[noise(1, 1, 3)])
    check(
        lambda x: x[:, 1:].repeat(1, 2, 1).view(-1, 2 * x.shape[1] - 2, 4) + 1, noise(2, 5, 4), tried=[noise(1, 7, 4)]
    )


def test_an_integer_input():
    class Head(torch.nn.Module):
        def forward(self, x, count):
            return x.repeat(count)

    module = irc.load(torch.export.export(Head(), (noise(2), 3), dynamic_shapes=(None, DYNAMIC)))
    assert results_of(module, torch.ones(2), 5)["output_0"].shape == (10,)


def test_a_slice_whose_bounds_depend_on_data():
    check(lambda x, bounds: x[:, bounds[0].item() : bounds[1].item()] * 2, noise(2, 9), torch.tensor([2, -3]))


def test_assertions_fail_the_run():
    def program(x):
        count = x.sum().int().item()
        torch._check(count >= 3)
        return torch.ones(count)

    module = irc.load(export(program, torch.ones(4)))
    with pytest.raises(ExecutionError, match=">= 3"):
        results_of(module, torch.zeros(4))


def test_a_negative_token_fails_the_run():
    module = irc.load(export(torch.nn.Embedding(4, 2), torch.tensor([1, 2])))
    with pytest.raises(ExecutionError, match="negative"):
        results_of(module, torch.tensor([1, -1]))
