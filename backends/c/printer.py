"""Prints programs as graph.c, which holds their computation and what the runtime must know of them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence

import attrs

from irc.backends.c.functions import function_of
from irc.backends.c.kernels import FORMULA_FILE, SOURCES, WIDEN_FILE, Format
from irc.backends.c.loops import MapPrinter
from irc.backends.c.scope import Scope, bare, pointer_name
from irc.backends.c.sources import record_name
from irc.backends.c.state import StateTable
from irc.backends.c.syntax import INDENT, braces, comment, indented, number, storage_type, string, wrap
from irc.backends.program.scalars import Count
from irc.backends.program.steps import Alloc, Branch, Call, Check, Let, Loop, Map, Parameter, Program, Step, walk
from irc.backends.program.views import Buffer, View
from irc.backends.program.weights import ALIGNMENT
from irc.ir import DType, Op, dims

# C compilers take more than linear time in the length of a function.
_STEPS_PER_FUNCTION = 100

_HEAD = """\
/* The computation. `n` holds the sizes that vary; t_ marks a temporary, w_ a weight, in_ an input, s_ a cache. */
#include "scalar.h"

/* A model may compare whatever it likes. */
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wtautological-compare"
"""


@attrs.frozen
class Entry:
    """A program with the names of its inputs and outputs."""

    program: Program
    input_names: Sequence[str]
    output_names: Sequence[str]
    defaults: Mapping[Buffer, View] = attrs.Factory(dict)
    """For an input that may be left out, the weight that stands in."""
    state: StateTable | None = None


@attrs.define
class Needs:
    """What printed programs need of the runtime. They run one at a time, and so share it all."""

    files: set[str] = attrs.Factory(set)
    functions: set[str] = attrs.Factory(set)
    arena_bytes: int = 0
    scratch_bytes: int = 0
    slot_count: int = 0


@attrs.define
class GraphPrinter:
    weight_address: Callable[[Buffer], str]
    """A C expression, in which `c` is the context."""
    needs: Needs = attrs.Factory(Needs)
    _lines: list[str] = attrs.Factory(lambda: [_HEAD])
    _programs: list[str] = attrs.Factory(list)

    def add(self, entry: Entry) -> None:
        suffix = f"_{len(self._programs) + 1}" if self._programs else ""
        self._lines += _ProgramPrinter(entry, suffix, self.weight_address, self.needs).lines()
        counts = len(entry.input_names), len(entry.output_names)
        self._programs.append(braces([f"forward{suffix}", *counts, f"inputs{suffix}", f"outputs{suffix}"]))

    def text(self, weight_fields: Sequence[str] = (), declarations: Sequence[str] = ()) -> str:
        """The whole file. `weight_fields` are further members of C's `Library`."""
        needs = self.needs
        fields = [".programs = programs", f".arena_bytes = {needs.arena_bytes}"]
        fields += [f".scratch_bytes = {needs.scratch_bytes}", f".slot_count = {needs.slot_count}"]
        lines = [
            *self._lines,
            *wrap("static const Program programs[] = {", self._programs or ["{0}"], "};"),
            *declarations,
            "",
        ]
        members = [f"{field}," for field in (*fields, *weight_fields)]
        return "\n".join([*lines, "const Library irc_library = {", *indented(members), "};", ""])


def _aligned(count: int) -> int:
    return count + -count % ALIGNMENT


@attrs.frozen
class _Refresh:
    """A line that points a variable at a slot that may have moved. Only a function that uses the variable has it."""

    buffer: Buffer
    depth: int = 0


class _ProgramPrinter:
    def __init__(self, entry: Entry, suffix: str, weight_address: Callable[[Buffer], str], needs: Needs) -> None:
        self.entry, self.program, self.suffix = entry, entry.program, suffix
        self.weight_address, self.needs = weight_address, needs
        self.scope = Scope(frozenset(self.program.input_symbols))
        self.maps = MapPrinter(self.scope, needs.functions)
        self.inputs = {buffer: index for index, buffer in enumerate(self.program.inputs)}
        self.offsets: dict[int, int] = {}
        self.blocks: dict[int, int] = {}
        self._place_slots()

    def _place_slots(self) -> None:
        """A slot of static size gets an offset in the arena, and any other a block that grows."""
        sizes: dict[int, int] = {}
        for buffer, slot in self.program.slots.items():
            if buffer.static_bytes is None:
                self.blocks.setdefault(slot, len(self.blocks))
            else:
                sizes[slot] = max(sizes.get(slot, 0), _aligned(buffer.static_bytes))
        self.offsets = dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))
        self.needs.arena_bytes = max(self.needs.arena_bytes, sum(sizes.values()))
        self.needs.slot_count = max(self.needs.slot_count, len(self.blocks))

    def lines(self) -> list[str]:
        parts = _split(self.program.steps)
        names = [f"part{self.suffix}_{index + 1}" for index in range(len(parts))]
        parameters = f"(Context *c, const Frame *frame, Sizes{self.suffix} *restrict n)"
        functions = []
        for name, steps in zip(names, parts, strict=True):
            functions += [f"static Status {name}{parameters} {{", *indented(self._body(self.steps(steps))), "}", ""]
        ending = self._body(self._output_lines(), unused="")
        start = [
            f"Sizes{self.suffix} sizes = {{0}}, *n = &sizes;",
            "(void)c, (void)frame, (void)n;",
            *self._size_lines(),
        ]
        calls = [f"TRY({name}(c, frame, n));" for name in names]
        forward = [f"static Status forward{self.suffix}(Context *c, const Frame *frame) {{"]
        forward += [*indented([*start, *calls, *ending]), "}", ""]
        members = wrap("isize ", list(self.scope.fields.values()) or ["unused"], ";")
        members = [*members[:-2], members[-2].removesuffix(",") + ";"] if len(members) > 1 else members
        if self.maps.has_formulas:
            self.needs.files.add(FORMULA_FILE)
        sizes = ["typedef struct {", *indented(members), f"}} Sizes{self.suffix};", ""]
        return [*sizes, *functions, *forward, *self._ports()]

    def _size_lines(self) -> list[str]:
        starts = list(itertools.accumulate((buffer.whole.rank for buffer in self.program.inputs), initial=0))
        places = self.program.input_symbols.items()
        lines = [
            f"{self.scope.field(name)} = frame->input_shapes[{starts[index] + axis}];" for name, (index, axis) in places
        ]
        return lines + [f"{member} = {text};" for member, text in self.scope.derived.items()]

    def _output_lines(self) -> list[str | _Refresh]:
        outputs = self.program.outputs
        lines = [f"frame->outputs[{index}] = {self.scope.address(view)};" for index, view in enumerate(outputs)]
        sizes = (size for view in outputs for size in view.shape)
        return [*lines, *(f"frame->output_shapes[{at}] = {self.scope.size(size)};" for at, size in enumerate(sizes))]

    def _body(self, lines: Sequence[str | _Refresh], unused: str = "(void)c, (void)frame, (void)n;") -> list[str]:
        """The lines of a function, after the pointers that they use."""
        used, self.scope.buffers = self.scope.buffers, {}
        body = [f"{self._pointer_type(buffer)}{pointer_name(buffer)} = {self._address(buffer)};" for buffer in used]
        body += [unused] if unused else []
        for line in lines:
            if isinstance(line, str):
                body.append(line)
            elif line.buffer in used:
                body.append(f"{INDENT * line.depth}{pointer_name(line.buffer)} = {self._address(line.buffer)};")
        return [*body, "return IRC_OK;"]

    def _pointer_type(self, buffer: Buffer) -> str:
        return f"{'' if buffer.kind in ('temp', 'state') else 'const '}{storage_type(buffer.dtype)} *"

    def _address(self, buffer: Buffer) -> str:
        if buffer.kind == "weight":
            return self.weight_address(buffer)
        if buffer.kind == "state":
            return f"(void *)frame->inputs[{self.inputs[buffer]}]"
        if buffer.kind == "input":
            given, default = f"frame->inputs[{self.inputs[buffer]}]", self.entry.defaults.get(buffer)
            return f"{given} ? {given} : {self.weight_address(default.buffer)}" if default else given
        slot = self.program.slots[buffer]
        if slot in self.blocks:
            return f"(void *)c->slots[{self.blocks[slot]}].data"
        return f"(void *)(c->arena.data + {self.offsets[slot]})"

    def steps(self, steps: Iterable[Step]) -> list[str | _Refresh]:
        lines: list[str | _Refresh] = []
        last_comment = ""
        for step in steps:
            own = self.step(step)
            if own and step.comment not in ("", last_comment):
                lines += ["", comment(last_comment := step.comment)]
            lines += own
        return lines

    def step(self, step: Step) -> Sequence[str | _Refresh]:
        scope, where = self.scope, string(step.comment.rpartition(": ")[0][-200:])
        match step:
            case Alloc(buffer) if buffer.static_bytes is None:
                block, count = self.blocks[self.program.slots[buffer]], scope.scalar(Count(buffer.whole.shape))
                size = f"sizeof({storage_type(buffer.dtype)})"
                return [f"TRY(irc_reserve(c, {block}, {count}, {size}, {where}));", _Refresh(buffer)]
            case Let(symbol, value):
                member = scope.field(symbol)
                return [f"{member} = {bare(scope.scalar(value))};", f"REQUIRE_SIZE({member}, {where});"]
            case Check(condition, message):
                return [f"REQUIRE({bare(scope.scalar(condition))}, {where}, {string(message[:1000])});"]
            case Map():
                return self.maps.lines(step, where)
            case Call():
                return self.call(step)
            case Branch(condition, then, otherwise):
                return [
                    f"if ({bare(scope.scalar(condition))}) {{",
                    *self.nested(then),
                    "} else {",
                    *self.nested(otherwise),
                    "}",
                ]
            case Loop(test, condition, body):
                # A kernel that got no memory leaves garbage, which could keep the loop going.
                leave = f"{INDENT}if (!{scope.scalar(condition)} || c->lacks_memory) break;"
                return ["for (;;) {", *self.nested(test), leave, *self.nested(body), "}"]
        return []

    def nested(self, steps: list[Step]) -> list[str | _Refresh]:
        lines = self.steps(steps)
        lines = lines[1:] if lines[:1] == [""] else lines
        return [
            line and INDENT + line if isinstance(line, str) else _Refresh(line.buffer, line.depth + 1) for line in lines
        ]

    def call(self, call: Call) -> list[str]:
        signature, source = call.kernel.signature, SOURCES[call.kernel]
        assert signature
        self.needs.files.add(source.file)
        if call.parameters.keys() & {"format", "in_bfloat16"}:
            self.needs.files.add(WIDEN_FILE)
        if not self.blocks:
            self.needs.scratch_bytes = max(self.needs.scratch_bytes, _aligned(4 * source.scratch(call)))
        required = [operand.name for operand in signature.inputs if not operand.optional]
        values = dict(zip(required, call.inputs, strict=True)) | call.parameters
        values |= {operand.name: view for operand, view in zip(signature.outputs, call.outputs, strict=True)}
        fields = {name: f".{name} = {self.parameter(value)}" for name, value in values.items()}
        lines = [f"{field}," for name, field in fields.items() if isinstance(values[name], View)]
        if numbers := [field for name, field in fields.items() if not isinstance(values[name], View)]:
            filled = wrap("", numbers, ",")
            lines += [line.strip() for line in filled[1:-1]] if len(filled) > 1 else filled
        return [f"CALL({call.kernel.name}, ({record_name(call.kernel.name)}){{", *indented(lines), "});"]

    def parameter(self, value: Parameter) -> str:
        if isinstance(value, View):
            axes = [braces(map(self.scope.size, sizes)) for sizes in (value.shape, value.strides) if sizes]
            return braces([self.scope.address(value), *axes])
        if isinstance(value, Op):
            function = function_of(value)
            assert function
            self.needs.functions.add(function.name)
            return str(function)
        if isinstance(value, Format):
            return f"FORMAT_{value.name}"
        if isinstance(value, bool):
            return str(value).lower()
        return number(value, DType.FLOAT32) if isinstance(value, float) else self.scope.size(value)

    def _ports(self) -> list[str]:
        numbers = {name: -1 - index for index, name in enumerate(self.program.input_symbols)}

        def port(name: str, view: View, default: View | None = None) -> str:
            sizes = [
                size if isinstance(size, int) else numbers.get(dims.symbol_name(size) or "", -1) for size in view.shape
            ]
            dtype = view.dtype.numpy
            shapes = [
                f"(const isize[]){braces(sizes)}",
                f"(const isize[]){braces(default.shape)}" if default else "NULL",
            ]
            return braces([string(name), f"'{dtype.kind}'", dtype.itemsize, view.rank, *shapes]) + ","

        entry = self.entry
        inputs = zip(entry.input_names, self.program.inputs, strict=True)
        tables = {
            "inputs": [port(name, buffer.whole, entry.defaults.get(buffer)) for name, buffer in inputs],
            "outputs": list(itertools.starmap(port, zip(entry.output_names, self.program.outputs, strict=True))),
        }
        return [
            line
            for name, rows in tables.items()
            for line in (f"static const Port {name}{self.suffix}[] = {{", *indented(rows or ["{0},"]), "};", "")
        ]


def _split(steps: list[Step]) -> list[list[Step]]:
    parts: list[list[Step]] = []
    room = 0
    for step in steps:
        if room <= 0 and not (parts and parts[-1][-1].comment == step.comment and room > -_STEPS_PER_FUNCTION):
            parts.append([])
            room = _STEPS_PER_FUNCTION
        parts[-1].append(step)
        room -= sum(1 for _ in walk([step]))
    return parts
