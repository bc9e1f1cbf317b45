"""Groups consecutive native calls, and the views between them, into chains that run as one call.

A chain replays the addresses that it recorded. So it may read in place only what lies at the same address on every
run with the same input sizes: weights, planned buffers and their views. Any other input it copies.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

import attrs

from irc.backends.numpy.native.formulas import has_dtype
from irc.backends.numpy.native.twins import C_FILES
from irc.backends.numpy.schedule import (
    Argument,
    Body,
    Buffer,
    Call,
    Derived,
    Place,
    Step,
    Variable,
    Weight,
    follows_from,
    variables_in,
)
from irc.ir import DType, TensorType
from irc.runtime.native import codes, loops
from irc.runtime.native.chains import run_chain

_VIEW = re.compile(r"\{\}(\[([-\d:,. ]|None)*\]|\.(transpose|squeeze)\(\{\}\))?")
_RESHAPE, _COPY = "{}.reshape({})", "np.copyto({}, {})"
_MOST_STEPS = 500


@attrs.define(eq=False, kw_only=True)
class Chain(Call):
    """Its `arguments` are all the variables that it reads from outside, and its `results` those read after it."""

    steps: list[Call]
    inputs: list[Variable]
    copied: tuple[int, ...]


def _is_view(call: Call) -> bool:
    """An index that leaves no axis gives a scalar, which is a copy."""
    if not isinstance(call.function, str) or not (call.function == _RESHAPE or _VIEW.fullmatch(call.function)):
        return False
    return all(result.type and result.type.shape for result in call.results)


@attrs.define
class Chainer:
    symbols: Mapping[str, Variable]
    _settled: set[Variable] = attrs.Factory(set)
    """The variables whose address is the same on every run."""
    _contiguous: set[Variable] = attrs.Factory(set)
    """Those of them that fill a whole buffer, in order."""
    _codes: set[Variable] = attrs.Factory(set)
    """Contiguous too, though in no buffer."""

    def group(self, body: Body) -> None:
        runs: list[list[Call] | Step] = []
        run: list[Call] = []
        made: set[Variable] = set()
        for step in body.steps:
            if isinstance(step, Call):
                self._note_place(step)
                joins = self._can_join(step)
                if joins and _is_view(step) and step.reads() and made.isdisjoint(step.reads()):
                    runs.append(step)  # ahead of the chain, which then copies only the part that is viewed
                    continue
                if joins and len(run) < _MOST_STEPS:
                    run.append(step)
                    made.update(step.results)
                    continue
            else:
                for inner in step.bodies:
                    self.group(inner)
            runs += [run, step]
            run, made = [], set()

        needed, steps = set(variables_in(body.results)), list[Step]()
        for item in reversed([*runs, run]):
            for step in reversed(self._chain(item, needed) if isinstance(item, list) else [item]):
                needed.update(step.reads())
                steps.append(step)
        body.steps = steps[::-1]

    def _is_settled(self, x: Argument) -> bool:
        x = x.base if isinstance(x, Place) else x
        return isinstance(x, Buffer | Weight | Derived) or x in self._settled

    def _is_contiguous(self, x: Argument) -> bool:
        if isinstance(x, Place):
            return not x.subscript and (isinstance(x.base, Buffer) or x.base in self._contiguous)
        return x in self._contiguous

    def _note_place(self, call: Call) -> None:
        is_view = _is_view(call)
        completes_buffer = call.complete and isinstance(call.arguments[0], Place)
        source = call.arguments[0] if is_view or completes_buffer else call.keywords.get("out")
        if self._is_contiguous(source) and (not is_view or call.function in (_RESHAPE, "{}")):
            self._contiguous.update(call.results)
            self._settled.update(call.results)
        elif self._is_settled(source) and call.function != _RESHAPE and all(map(self._is_static, call.results)):
            self._settled.update(call.results)
        if call.function is codes.native_dynamic_quantize:
            self._codes.add(call.results[0])

    def _is_static(self, x: Variable) -> bool:
        return x.type is None or (isinstance(x.type, TensorType) and follows_from(x.type.shape, self.symbols))

    def _can_join(self, call: Call) -> bool:
        if not all(map(self._is_static, (*call.reads(), *call.results))):
            return False
        if call.function == _COPY:
            return bool(call.arguments[0].base.dtype == DType.FLOAT32)
        if call.function == _RESHAPE:
            return _is_view(call) and (has_dtype(call.results[0]) or self._is_contiguous(call.arguments[0]))
        if call.function is codes.native_matmul_centred:
            return call.arguments[0] in self._codes or self._is_contiguous(call.arguments[0])
        return _is_view(call) or call.function in C_FILES

    def _chain(self, run: list[Call], needed: set[Variable]) -> list[Call]:
        # Alone, an elementwise step or a copy gains less than it costs to copy its operands.
        if sum(3 if C_FILES[call.function] else 1 for call in run if call.function in C_FILES) < 3:
            return run
        made = dict.fromkeys(result for call in run for result in call.results)
        reads = [x for x in dict.fromkeys(x for call in run for x in call.reads()) if x not in made]
        results = [x for x in made if x in needed]
        for call in run:
            if call.function == _COPY:
                call.function = loops.native_copyto
            elif call.function == _RESHAPE and not self._is_contiguous(call.arguments[0]):
                call.function = loops.native_reshape
        inputs = [x for x in reads if x.type and x not in self._settled]
        copied = tuple(index for index, x in enumerate(results) if x not in self._settled)
        return [Chain(function=run_chain, arguments=reads, results=results, steps=run, inputs=inputs, copied=copied)]
