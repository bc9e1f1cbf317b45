"""Decides where each result lives.

A call that takes `out` writes over an argument that dies there, into a part of its reader's result, or into a
buffer whose slot is free. Any other call is assumed to return views, which keep its arguments alive. So a kernel
that the planner knows nothing about costs memory, but can never read overwritten data.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

import attrs

from irc.backends.numpy.schedule import Body, Buffer, Call, Place, Schedule, Step, Variable, follows_from, variables_in
from irc.ir import Dim, TensorType, dims

_FOREVER = math.inf
_NOMINAL_SIZE = 64  # stands in for a dynamic size when comparing buffers
_RECENT_SLOTS = 16


@attrs.define
class MemoryPlan:
    buffers: dict[Buffer, None] = attrs.Factory(dict)
    private: set[Variable] = attrs.Factory(set)
    """The variables that hold new memory of their own, and so can be returned without a copy."""
    last_reads: dict[Step, list[Variable]] = attrs.Factory(dict)
    """The unplanned variables that are worth freeing after each step."""


def plan_memory(schedule: Schedule) -> MemoryPlan:
    """Give the schedule's calls their `out` arguments."""
    planner = _Planner(schedule.symbols)
    planner.plan(schedule.body)
    return planner.result


@attrs.define
class _Lifetimes:
    """For one body, by step index."""

    read_until: dict[Variable, float] = attrs.Factory(dict)
    viewed_until: dict[Variable, float] = attrs.Factory(dict)
    reads: Counter[Variable] = attrs.Factory(Counter)

    @classmethod
    def of(cls, body: Body) -> _Lifetimes:
        life = cls(dict.fromkeys(variables_in(body.results), _FOREVER))
        life.reads.update(variables_in(body.results))
        for index, step in reversed(list(enumerate(body.steps))):
            views = not (isinstance(step, Call) and step.takes_out)
            end = max((life.end(result) for result in step.results), default=-1) if views else -1
            for variable in step.reads():
                life.reads[variable] += 1
                life.read_until.setdefault(variable, index)
                life.viewed_until[variable] = max(life.viewed_until.get(variable, -1), end)
        return life

    def end(self, variable: Variable) -> float:
        return max(self.read_until.get(variable, -1), self.viewed_until.get(variable, -1))


@attrs.define
class _Planner:
    symbols: Mapping[str, Variable]
    result: MemoryPlan = attrs.Factory(MemoryPlan)
    slot_bytes: list[int] = attrs.Factory(list)
    free: list[int] = attrs.Factory(list)

    def plan(self, body: Body) -> None:
        life = _Lifetimes.of(body)
        hosts = self.find_hosts(body, life)
        owned: dict[Variable, Buffer | None] = {}  # None: new memory outside the plan
        dying: dict[float, list[Variable]] = {}
        steps: list[Step] = []
        for index, step in enumerate(body.steps):
            emitted = [step]
            if not isinstance(step, Call):
                for inner in step.bodies:
                    self.plan(inner)
            elif step.takes_out:
                (result,) = step.results
                if result in hosts:
                    host, subscript = hosts[result]
                    owned[host] = owned.get(host) or self.allocate(host)
                    step.keywords["out"] = Place(owned[host] or host, subscript)
                else:
                    if buffer := owned.get(result):
                        emitted = _assembly(step, buffer, hosts)
                    else:
                        self.place(step, index, life, owned)
                    dying.setdefault(life.end(result), []).append(result)
            steps += emitted
            for variable in dying.pop(index, ()):
                if buffer := owned.pop(variable, None):
                    self.free.append(buffer.slot)
            self.note_last_reads(emitted[-1], step, index, life)
        body.steps = steps
        self.result.private.update(variable for variable, buffer in owned.items() if buffer is None)

    def note_last_reads(self, after: Step, step: Step, index: int, life: _Lifetimes) -> None:
        for variable in dict.fromkeys(step.reads()):
            type_ = variable.type
            if life.read_until[variable] == index and type_ and not follows_from(type_.shape or (), self.symbols):
                self.result.last_reads.setdefault(after, []).append(variable)

    def plannable(self, variable: Variable, life: _Lifetimes) -> bool:
        """What a body yields must outlive its next run, and scalars gain nothing."""
        type_ = variable.type
        if not isinstance(type_, TensorType) or not type_.shape or life.end(variable) == _FOREVER:
            return False
        return follows_from(type_.shape, self.symbols)

    def find_hosts(self, body: Body, life: _Lifetimes) -> dict[Variable, tuple[Variable, tuple[slice, ...]]]:
        """The results that can be written straight into the padded or joined array that alone reads them."""
        calls = [step for step in body.steps if isinstance(step, Call)]
        movable = {call.results[0] for call in calls if call.strided_out}
        return {
            part: (call.results[0], subscript)
            for call in calls
            if call.parts and self.plannable(call.results[0], life)
            for part, subscript in call.parts
            if isinstance(part, Variable) and part in movable and life.reads[part] == 1
        }

    def place(self, call: Call, index: int, life: _Lifetimes, owned: dict[Variable, Buffer | None]) -> None:
        (result,) = call.results
        plannable = self.plannable(result, life)
        for argument in call.reads() if call.elementwise and result.type and result.type.shape else ():
            dies_here = life.read_until[argument] == index and life.viewed_until[argument] < index
            if dies_here and argument in owned and argument.type == result.type and (plannable or not owned[argument]):
                call.keywords["out"], owned[result] = Place(argument), owned.pop(argument)
                return
        owned[result] = buffer = self.allocate(result) if plannable else None
        if buffer:
            call.keywords["out"] = Place(buffer)

    def allocate(self, variable: Variable) -> Buffer:
        """Take the most recently freed slot that is large enough, as it is the likeliest to be in cache."""
        assert isinstance(variable.type, TensorType)
        shape: tuple[Dim, ...] = tuple(size or 0 for size in variable.type.shape)
        count = dims.product(shape)
        nominal = dims.substitute(count, dict.fromkeys(dims.symbols(count), _NOMINAL_SIZE))
        needed = variable.type.dtype.numpy.itemsize * (nominal if isinstance(nominal, int) else 0)
        recent = range(len(self.free) - 1, max(len(self.free) - _RECENT_SLOTS, 0) - 1, -1)
        if recent:
            slot = self.free.pop(max(recent, key=lambda at: min(self.slot_bytes[self.free[at]], needed)))
            self.slot_bytes[slot] = max(self.slot_bytes[slot], needed)
        else:
            slot = len(self.slot_bytes)
            self.slot_bytes.append(needed)
        buffer = Buffer(slot, variable.type.dtype, shape)
        self.result.buffers[buffer] = None
        return buffer


def _assembly(call: Call, buffer: Buffer, hosts: Mapping[Variable, object]) -> list[Step]:
    """What remains of a pad or concat whose buffer already holds some of its parts."""
    copies: list[Step] = [
        Call(function="np.copyto({}, {})", arguments=[Place(buffer, subscript), part], results=[])
        for part, subscript in call.parts
        if not (isinstance(part, Variable) and part in hosts)
    ]
    keywords = call.keywords if call.complete else {}
    last = attrs.evolve(call, function=call.complete or "{}", arguments=[Place(buffer)], keywords=keywords)
    return [*copies, last]
