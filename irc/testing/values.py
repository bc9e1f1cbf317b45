"""Compares what two modules compute."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from irc.ir import Module, SequenceType, Type
from irc.runtime import run

Inputs = Mapping[str, Any]


def assert_same_values(
    before: Module, after: Module, *, inputs: Inputs | None = None, rtol: float = 0.0, atol: float = 0.0
) -> None:
    """Assert that two modules compute the same on the interpreter, at two sets of dynamic sizes."""
    __tracebackhide__ = True
    for seed in (0, 1):
        feeds = sample_inputs(before, seed, inputs)
        expected, actual = run(before, feeds), run(after, feeds)
        for name, want in expected.items():
            got = actual[name]
            for a, b in zip(got, want, strict=True) if isinstance(want, list) else [(got, want)]:
                if (a.dtype, a.shape) != (b.dtype, b.shape):
                    raise AssertionError(f"output {name!r} went from {b.dtype}{b.shape} to {a.dtype}{a.shape}")
                if b.dtype.kind in "fc":
                    np.testing.assert_allclose(a, b, rtol, atol, err_msg=f"output {name!r} changed")
                else:
                    np.testing.assert_array_equal(a, b, err_msg=f"output {name!r} changed")


def sample_inputs(module: Module, seed: int = 0, given: Inputs | None = None) -> dict[str, Any]:
    """Seeded inputs, around those `given`: normal floats, integers from 0 to 3, and a different size per symbol."""
    rng, unused_sizes = np.random.default_rng(seed), itertools.count(5 + seed)
    sizes: dict[object, int] = {}
    given = given or {}
    for name, array in given.items():
        if not isinstance(module.inputs[name].type, SequenceType):
            sizes.update(zip(module.inputs[name].shape, np.shape(array), strict=True))

    def tensor(type_: Type) -> Any:
        shape = [n if isinstance(n, int) else sizes.setdefault(n, next(unused_sizes)) for n in type_.shape or ()]
        if type_.dtype.numpy.kind == "b":
            return np.asarray(rng.random(shape) < 0.5 if shape else seed % 2 == 0)
        drawn = rng.integers(4, size=shape) if type_.dtype.is_integer else rng.standard_normal(shape)
        return np.asarray(drawn, type_.dtype.numpy)

    def draw(type_: Type) -> Any:
        return [tensor(type_) for _ in range(3)] if isinstance(type_, SequenceType) else tensor(type_)

    return {name: given[name] if name in given else draw(value.type) for name, value in module.inputs.items()}
