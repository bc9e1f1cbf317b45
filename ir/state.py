"""Pairs the outputs that carry a model's state with the inputs that take it on the next run."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import TypeAlias

from irc.ir.errors import OptionError, VerificationError, suggest
from irc.ir.graph import Module
from irc.ir.verifier import verify_state

NEXT = "_next"
"""What follows a variable's name in that of the output with its new value."""
AUTO = "auto"
# Variables, the caches of Hugging Face's exporters, Silero VAD, and PyTorch's names for a recurrent layer's state.
_CONVENTIONS = (
    (f"*{NEXT}", "*"),
    *(("present.*", "past_key_values.*"), ("present*", "past*")),
    ("stateN", "state"),
    *(("hn", "h"), ("cn", "c"), ("hn", "h0"), ("cn", "c0")),
)

StateSpec: TypeAlias = str | Iterable[str] | Mapping[str, str]
"""`"auto"`, texts of the form `OUT=IN`, or a mapping from outputs to inputs. A `*` matches the same in both names."""


def conventional_pairs(inputs: Collection[str], outputs: Collection[str]) -> dict[str, str]:
    """For each input whose name marks it as state, its output."""
    pairs: dict[str, str] = {}
    for output_pattern, input_pattern in _CONVENTIONS:
        for output, name in _matches(output_pattern, input_pattern, outputs).items():
            if name in inputs and name not in pairs and output not in pairs.values():
                pairs[name] = output
    return pairs


def pair_state(module: Module, spec: StateSpec) -> None:
    """Add the pairs that `--state` asks for to `module.state`."""
    texts = [spec] if isinstance(spec, str) else spec
    if isinstance(spec, Mapping):
        texts = [f"{output}={name}" for output, name in spec.items()]
    for text in texts:
        for name, output in _pairs_of(text.strip(), module).items():
            if module.state.setdefault(name, output) != output:
                raise OptionError(f"--state feeds both {module.state[name]!r} and {output!r} into {name!r}")
    try:
        verify_state(module)
    except VerificationError as error:
        raise OptionError(f"--state: {error}") from None


def _pairs_of(text: str, module: Module) -> dict[str, str]:
    inputs, outputs = module.inputs, module.outputs
    if text.lower() == AUTO:
        if pairs := conventional_pairs(inputs, outputs):
            return pairs
        raise OptionError("--state auto finds no input and output with the usual names; pair them as in --state OUT=IN")
    output_pattern, _, input_pattern = (part.strip() for part in text.partition("="))
    if not output_pattern or not input_pattern or output_pattern.count("*") != input_pattern.count("*"):
        raise OptionError(f"--state takes auto or OUT=IN, with as many * on each side, not {text!r}")
    found = _matches(output_pattern, input_pattern, outputs)
    if not found:
        is_swapped = _matches(output_pattern, input_pattern, inputs)
        hint = "; the output comes first" if is_swapped else suggest(output_pattern, outputs)
        raise OptionError(f"--state: the model has no output {output_pattern!r}{hint}")
    for name in found.values():
        if name not in inputs:
            raise OptionError(f"--state: the model has no input {name!r}{suggest(name, inputs)}")
    return {name: output for output, name in found.items()}


def _matches(pattern: str, template: str, names: Iterable[str]) -> dict[str, str]:
    """For each name that fits the pattern, the template with each `*` filled alike."""
    expression = re.compile("(.*)".join(map(re.escape, pattern.split("*"))), re.DOTALL)
    found = {}
    for name in names:
        if match := expression.fullmatch(name):
            pieces = zip(template.split("*"), (*match.groups(), ""), strict=True)
            found[name] = "".join(fixed + matched for fixed, matched in pieces)
    return found
