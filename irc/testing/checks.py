"""Runs a pass on IR text, and checks what it did."""

from __future__ import annotations

import difflib

from irc.ir import Module, parse, types
from irc.ir.text.printer import to_text
from irc.testing.canonical import canonical_lines
from irc.testing.values import Inputs, assert_same_values
from irc.transforms import Fixpoint, Numerics, Pass, PassManager, parse_passes
from irc.transforms.pipeline import Step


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
    wanted, found = canonical_lines(expected), canonical_lines(actual)
    if wanted != found:
        difference = "\n".join(difflib.unified_diff(wanted, found, "expected", "actual", lineterm=""))
        raise AssertionError(f"the graphs differ:\n{difference}\n\nThe pass gave:\n{to_text(actual, sources=False)}")
