"""Tests a pass in isolation: IR text in, IR text out.

    def test_double_negation():
        check_pass(
            "my-pass",
            before="graph(%x: float32[n]) { %a = neg(%x)  %y = neg(%a)  return %y }",
            after='graph(%x: float32[n]) { return %x as "y" }',
        )

Both checks verify the IR and the pass's declarations, and compare the signature and the computed values.
"""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from irc.ir import Block, Module, SequenceType, Type, Value, dims, ops, parse, types
from irc.ir.text.printer import op_attributes, to_text
from irc.runtime import run
from irc.transforms import Fixpoint, Numerics, Pass, PassManager, parse_passes
from irc.transforms.pipeline import Step

__all__ = ["assert_same_values", "check_pass", "check_unchanged", "run_pass", "sample_inputs"]

Inputs = Mapping[str, Any]


def run_pass(pass_: Pass | type[Pass] | str, module: Module | str) -> Module:
    """A copy of the module after the pass, which may be spelled as for `--passes`."""
    result = parse(module) if isinstance(module, str) else module.clone()
    PassManager(result, check_each=True).run(_steps(pass_))
    return result


def check_pass(
    pass_: Pass | type[Pass] | str,
    before: str,
    after: str,
    *,
    inputs: Inputs | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Module:
    """Assert that the pass turns `before` into `after`, and return the result.

    The comparison ignores the names of values, the order of independent nodes, and the last digits of floats.
    Values are compared on seeded inputs, or on `inputs` where given: exactly for an exact pass, else within
    `rtol` 1e-5 and `atol` 1e-5.
    """
    __tracebackhide__ = True
    original, expected = parse(before), parse(after)
    result = run_pass(pass_, original)
    _assert_same_graph(result, expected)
    _assert_same_signature(result, original)
    passes = [p for step in _steps(pass_) for p in (step.passes if isinstance(step, Fixpoint) else [step])]
    slack = 0.0 if all(p.numerics == Numerics.EXACT for p in passes) else 1e-5
    rtol, atol = (slack if tolerance is None else tolerance for tolerance in (rtol, atol))
    assert_same_values(original, result, inputs=inputs, rtol=rtol, atol=atol)
    return result


def check_unchanged(pass_: Pass | type[Pass] | str, text: str) -> None:
    """Assert that the pass leaves a near miss alone, and says so."""
    __tracebackhide__ = True
    module = parse(text)
    changed = PassManager(module, check_each=True).run(_steps(pass_))
    _assert_same_graph(module, parse(text))
    if changed:
        raise AssertionError("the pass reported a change to a module that it should leave alone")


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


def _steps(pass_: Pass | type[Pass] | str) -> list[Step]:
    return parse_passes(pass_) if isinstance(pass_, str) else [pass_ if isinstance(pass_, Pass) else pass_()]


def _assert_same_signature(result: Module, original: Module) -> None:
    __tracebackhide__ = True
    if (result.input_names, result.output_names) != (original.input_names, original.output_names):
        raise AssertionError("the pass changed the names or order of the inputs or outputs")
    kept = [a.type == b.type for a, b in zip(result.body.arguments, original.body.arguments, strict=True)]
    kept += [types.compatible(a.type, b.type) for a, b in zip(result.body.results, original.body.results, strict=True)]
    if not all(kept):
        raise AssertionError("the pass changed the type of an input or output")


def _assert_same_graph(actual: Module, expected: Module) -> None:
    __tracebackhide__ = True
    wanted, found = _outline(expected), _outline(actual)
    if wanted != found:
        difference = "\n".join(difflib.unified_diff(wanted, found, "expected", "actual", lineterm=""))
        raise AssertionError(f"the graphs differ:\n{difference}\n\nThe pass gave:\n{to_text(actual, sources=False)}")


def _outline(module: Module) -> list[str]:
    """The graph in a canonical form: nodes in the order that the results need them, constants where they are read."""
    names = {value: f"%{name}" for name, value in module.inputs.items()}
    lines = [f"graph({', '.join(f'{names[value]}: {value.type}' for value in module.body.arguments)})"]
    _outline_block(module.body, names, lines, "  ")
    return [*lines, f"as {module.output_names}"]


def _outline_block(block: Block, names: dict[Value, str], lines: list[str], indent: str) -> None:
    def name(value: Value) -> str:
        if value.const is None:
            return names[value]
        elements = (f"{x:.5g}" if isinstance(x, float) else str(x) for x in value.const.flat[:4096].tolist())
        return f"{value.type}({' '.join(elements)})"

    def define(value: Value) -> str:
        names[value] = f"%{len(names)}"
        return f"{names[value]}: {types.map_sizes(value.type, lambda size: None if dims.symbols(size) else size)}"

    unread = [node for node in block if node.is_dead]
    pending, done = [*reversed(unread), *(value.node for value in reversed(block.results))], set()
    while pending:
        node = pending[-1]
        if (
            not node
            or node.block is not block
            or node in done
            or (isinstance(node.op, ops.Constant) and not node.is_dead)
        ):
            pending.pop()
            continue
        waiting = [
            v.node for v in node.reads() if v.node and v.node.block is block and v.const is None and v not in names
        ]
        if waiting:
            pending += reversed(waiting)
            continue
        done.add(node)
        attributes = [] if isinstance(node.op, ops.Constant) else op_attributes(node.op)
        call = f"{node.op.name}({', '.join([*map(name, node.operands), *attributes])})"
        lines.append(f"{indent}{', '.join(map(define, node.results))} = {call}")
        for region in node.regions:
            lines.append(f"{indent}region({', '.join(map(define, region.arguments))})")
            _outline_block(region, names, lines, indent + "  ")
    lines.append(f"{indent}yield {', '.join(map(name, block.results))}")
