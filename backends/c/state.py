"""The table from which state.c keeps a model's state, and the bytes in which it saves that."""

from __future__ import annotations

import itertools
import json
import math
import zlib
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from irc.backends.c.scope import Scope
from irc.backends.c.syntax import braces, indented
from irc.backends.program.state import LoweredModule, State
from irc.backends.program.steps import Program
from irc.backends.program.weights import ALIGNMENT
from irc.ir import Array, Dim, OptionError, dims

# As in context.h.
_MAX_RANK = 12
_HELD_BYTES = 128


@attrs.frozen
class StateTable:
    lowered: LoweredModule
    program: Program
    growths: Sequence[Dim]
    """Of each cache, in the program's symbols."""

    def __attrs_post_init__(self) -> None:
        for state in self.lowered.states:
            if len(state.first_shape) > _MAX_RANK:
                raise OptionError(f"--state: in C a state has at most {_MAX_RANK} axes, and {state.name!r} has more")

    @property
    def tag(self) -> int:
        """Tells the saved states of most other models from this one's."""
        inputs = self.lowered.module.inputs
        types = [(x.name, inputs[x.name].dtype, len(x.first_shape)) for x in self.lowered.states]
        return zlib.crc32(json.dumps(types).encode())

    @property
    def arena_bytes(self) -> int | None:
        """The room that all states take, if that is static."""
        sizes = [buffer.static_bytes for buffer in self.program.inputs[len(self.lowered.inputs) :]]
        static = [_HELD_BYTES + size + -size % ALIGNMENT for size in sizes if size is not None]
        return sum(static) if len(static) == len(sizes) else None

    def field(self) -> str:
        """The member of C's `Library`."""
        lowered = self.lowered
        counts = len(lowered.states), len(lowered.replaced), len(lowered.caches)
        members = [*counts, "states", "count_growths" if lowered.caches else "NULL", self.tag, self.arena_bytes or 0]
        return f".state = {braces(members)}"

    def declarations(self) -> list[str]:
        # Where each size stands among the shapes of the program's inputs.
        sizes = (size for value in self.lowered.module.body.arguments for size in value.shape)
        places = {size: place for place, size in reversed(list(enumerate(sizes)))}
        caches = {name: (index, cache.axis) for index, cache in enumerate(self.lowered.caches) for name in cache.names}

        def spec(state: State) -> str:
            first = [size if isinstance(size, int) else -1 - places[size] for size in state.first_shape]
            steady = sum(1 << axis for axis in state.steady_axes)
            return braces([f"(const isize[]){braces(first)}", steady, *caches.get(state.name, (-1, 0))]) + ","

        lines = ["", "static const StateSpec states[] = {", *indented(map(spec, self.lowered.states)), "};"]
        return lines + self._growth_function() if self.growths else lines

    def _growth_function(self) -> list[str]:
        scope, symbols = Scope(frozenset()), self.program.input_symbols
        results = [f"growths[{index}] = {scope.size(growth)};" for index, growth in enumerate(self.growths)]
        starts = list(itertools.accumulate((buffer.whole.rank for buffer in self.program.inputs), initial=0))
        values = [f"shapes[{starts[symbols[name][0]] + symbols[name][1]}]" for name in scope.fields]
        record = f"struct {{ isize {', '.join(scope.fields.values())}; }} sizes = {braces(values)}, *n = &sizes;"
        body = [record if values else "(void)shapes;", *results]
        return ["", "static void count_growths(const isize *shapes, isize *growths) {", *indented(body), "}"]

    def signature(self) -> dict[str, object]:
        """For signature.json."""
        inputs = self.lowered.module.inputs
        rows = [
            {
                "name": state.name,
                "output": state.output,
                "dtype": inputs[state.name].dtype.numpy.name,
                "first_shape": list(map(dims.spelled, state.first_shape)),
            }
            for state in self.lowered.states
        ]
        return {"state": rows, "state_tag": self.tag}


def encode_state(tag: int, arrays: Sequence[Array]) -> bytes:
    parts = (part for array in arrays for part in (np.array(array.shape, np.int64), array))
    return b"".join(part.tobytes() for part in (np.uint64(tag), *parts))


def decode_state(data: bytes, rows: Sequence[Mapping[str, str]]) -> dict[str, Array]:
    """By the names of the outputs, given the rows of signature.json."""
    arrays, offset = {}, np.uint64().nbytes
    for row in rows:
        shape = np.frombuffer(data, np.int64, len(row["first_shape"]), offset)
        array = np.frombuffer(data, row["dtype"], math.prod(shape.tolist()), offset + shape.nbytes)
        arrays[row["output"]] = array.reshape(shape)
        offset += shape.nbytes + array.nbytes
    return arrays
