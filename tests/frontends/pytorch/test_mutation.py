"""Writes in place, which reach every view of the same memory, and buffers as state."""

import numpy as np
import pytest
import torch

import irc
from irc.ir import UnsupportedError
from irc.ir.errors import CompileWarning
from irc.runtime.interpreter import run
from tests.support.pytorch.programs import check, export, noise, results_of

VIEWS = {
    "select": lambda y: y[-1],
    "slice": lambda y: y[1:, :-1],
    "steps": lambda y: y[:, ::2],
    "narrow": lambda y: y.narrow(1, -3, 2),
    "transpose": lambda y: y.transpose(0, 2)[1],
    "permute": lambda y: y.permute(1, 2, 0)[0],
    "t": lambda y: y[0].t()[1],
    "movedim": lambda y: y.movedim(0, 2)[0],
    "view": lambda y: y.view(-1)[3:9],
    "reshape that shares": lambda y: y.reshape(-1, 5)[2],
    "reshape that copies": lambda y: y.transpose(0, 1).reshape(-1, 5)[2],
    "contiguous that shares": lambda y: y.contiguous()[0],
    "contiguous that copies": lambda y: y.mT.contiguous()[0],
    "to that shares": lambda y: y.to(torch.float32)[0],
    "to that copies": lambda y: y.to(torch.float32, copy=True)[0],
    "to another dtype": lambda y: y.double()[0],
    "clone": lambda y: y.clone()[0],
    "detach": lambda y: y.detach()[0],
    "dropout": lambda y: torch.nn.functional.dropout(y, training=False)[0],
    "chunk": lambda y: y.chunk(2, 1)[1],
    "unbind": lambda y: y.unbind(1)[2],
    "diagonal": lambda y: y.diagonal(0, 1, 2),
    "unfold": lambda y: y.unfold(1, 2, 2)[:, 1],
    "expand": lambda y: y.expand(2, -1, -1, -1)[1, 0],
    "broadcast_tensors": lambda y: torch.broadcast_tensors(y[0], y[1])[1],
    "einsum": lambda y: torch.einsum("abc->bac", y)[0],
    "unsqueeze": lambda y: y[None, :, None][0, 1],
    "advanced": lambda y: y[[0, 1]],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_write_reaches_what_shares_its_memory(view):
    def program(x):
        y = x + 1
        earlier, before, part = y[:, 1], y * 2, view(y)
        part.mul_(3)
        after = y.clone()
        y.neg_()
        return after, earlier, before, part

    check(program, noise(3, 4, 5), tried=[noise(6, 4, 5)])


@pytest.mark.parametrize("core", [False, True])
def test_assignments(core):
    def program(x):
        y = torch.zeros_like(x)
        y[0] = 1
        y[:, 1:3] += x[:, :2]
        y[x > 0.5] = -1
        y[[0, 2], [1, 3]] = x[0, :2]
        y[1].clamp_(max=0.2).add_(x[2], alpha=2)
        y.masked_fill_(x < -1, 7).unsqueeze_(0)
        mask = x > 0
        mask &= x < 1
        return y, mask

    check(program, noise(3, 4), tried=[noise(5, 4)], core=core)


def test_an_out_argument_is_written():
    def program(x):
        y = torch.zeros_like(x)
        torch.atan2(x[0], x[1], out=y[2])
        return y

    check(program, noise(3, 4))


@torch.library.custom_op("irc_tests::double", mutates_args=["x"])
def double(x: torch.Tensor) -> None:
    x *= 2


@pytest.mark.parametrize(
    "write",
    [
        double,
        lambda y: torch._foreach_add_([y], 1),
        lambda y: torch.max(y * 2, 0, out=(y[0], torch.empty(4, dtype=torch.int64))),
    ],
)
def test_a_write_that_irc_cannot_follow_is_refused(write):
    def program(x):
        y = x + 1
        write(y[1:])
        return y

    with pytest.raises(UnsupportedError):
        irc.load(export(program, noise(3, 4)))


class Accumulator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(2, 3))
        self.register_buffer("fixed", torch.full((3,), 2.0))

    def forward(self, x):
        old = self.total.sum()
        with torch.no_grad():
            self.total[1] += x * self.fixed
        return {"old": old, "new": self.total * 1}


@pytest.mark.parametrize("core", [False, True])
def test_a_buffer_that_is_written_is_state(core):
    module, model = irc.load(export(Accumulator(), noise(3), core=core)), Accumulator()
    assert (module.input_names, module.output_names) == (["x", "total"], ["old", "new", "total_next"])
    state = {}
    for step in range(3):
        x = noise(3, seed=step)
        outputs = run(module, {"x": x.numpy(), **state})
        state = {"total": outputs["total_next"]}
        for name, expected in model(x).items():
            np.testing.assert_allclose(outputs[name], expected, rtol=1e-6)


def test_state_that_inputs_leave_out_is_frozen():
    module = irc.load(export(Accumulator(), noise(3)), inputs=["x"], outputs=["old"])
    assert module.input_names == ["x"]
    assert results_of(module, noise(3))["old"] == 6


def test_an_input_that_is_written_is_an_output_too():
    outputs = results_of(irc.load(export(lambda x: x.add_(1).sum(), noise(3))), torch.zeros(3))
    assert {name: value.tolist() for name, value in outputs.items()} == {"output_0": 3, "xs_0_next": [1, 1, 1]}


def test_a_model_in_training_mode_is_told():
    with pytest.warns(CompileWarning, match=r"call eval\(\)"):
        check(torch.nn.BatchNorm1d(3), noise(4, 3))


def test_running_statistics_that_training_changes_cannot_be_read():
    class Reader(torch.nn.BatchNorm1d):
        def forward(self, x):
            return super().forward(x) + self.running_mean

    with pytest.raises(UnsupportedError, match="training mode"):
        irc.load(export(Reader(3), noise(4, 3)))
