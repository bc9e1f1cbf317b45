"""The C sources that every library is built from, with the headers that are generated from the kernels' signatures."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator
from importlib import resources

import attrs

from irc.backends.c import emitters  # noqa: F401  (they bring in the signatures of all kernels)
from irc.backends.c.functions import FUNCTIONS
from irc.backends.c.kernels import FORMULA_FILE, SOURCES, Format
from irc.backends.c.syntax import INDENT, storage_type, wrap
from irc.backends.program.steps import KernelSpec, Operand
from irc.ir import DType, Op, OptionError
from irc.ir.errors import look_up

ISAS = ("avx512", "avx2", "neon", "generic")
LIBRARY_UNITS = ("context.c", "dispatch.c", "state.c", "threads.c", *(f"simd/{isa}.c" for isa in (*ISAS, "neon_dot")))
PROGRAM_UNITS = ("run.c", "npy.c")
FILE_UNIT = "files.c"

_FAMILIES = {FORMULA_FILE: ""} | dict(sorted((source.file, source.family) for source in SOURCES.values()))
FILES = tuple(_FAMILIES)

_ELEMENT_NAMES = {DType.FLOAT32: "Floats", DType.INT32: "Ints", DType.UINT32: "Words", DType.INT64: "Longs"}
_PARAMETER_TYPES: dict[type, str] = {int: "isize", float: "float", bool: "bool", Op: "Activation", Format: "Format"}


def choose_isas(names: Collection[str] | str | None) -> tuple[str, ...]:
    """The instruction sets that `--isa` names, or all."""
    if names is None:
        return ISAS
    given = {name.strip().lower() for name in (names.split(",") if isinstance(names, str) else names)} - {""}
    for name in given:
        look_up("instruction set", name, dict.fromkeys(ISAS))
    if not given:
        raise OptionError(f"--isa needs at least one of {', '.join(ISAS)}")
    return tuple(isa for isa in ISAS if isa in given)


@attrs.frozen
class Config:
    """What config.h sets."""

    prefix: str = "model"
    isas: Collection[str] = ISAS
    files: Collection[str] = FILES
    functions: Collection[str] = FUNCTIONS

    @classmethod
    def shared(cls, isas: Collection[str], files: Collection[str]) -> Config:
        """These files with the rest of their families, and the common kernels: many models can share the objects."""
        families = {"", *(_FAMILIES[file] for file in files)}
        return cls(isas=isas, files=[file for file in FILES if _FAMILIES[file] in families])

    def text(self) -> str:
        def switches(prefix: str, names: Collection[str], chosen: Collection[str]) -> list[str]:
            return [f"#define {prefix}_{name.upper()} {int(name in chosen)}" for name in names]

        lines = ["/* What this build holds. */", "#pragma once", "", f"#define IRC_PREFIX {self.prefix}", ""]
        lines += ["/* Instruction sets. Those of other architectures are passed over. */"]
        lines += [*switches("IRC_WANTS", ISAS, self.isas), "", "/* Files of kernels, and elementwise functions. */"]
        lines += [*switches("IRC_USES", FILES, self.files), *switches("IRC_USES", FUNCTIONS[1:], self.functions)]
        multiplies_bytes = any(source.multiplies_bytes for source in SOURCES.values() if source.file in self.files)
        return "\n".join([*lines, "", f"#define IRC_MULTIPLIES_BYTES {int(multiplies_bytes)}", ""])


def record_name(kernel: str) -> str:
    return kernel.title().replace("_", "")


def _view_name(operand: Operand, is_input: bool) -> str:
    return f"{'Const' * is_input}{_ELEMENT_NAMES.get(operand.dtype, 'Bytes')}{operand.rank}"


def _operands(spec: KernelSpec) -> list[tuple[Operand, bool]]:
    assert spec.signature
    return [*((x, True) for x in spec.signature.inputs), *((x, False) for x in spec.signature.outputs)]


def _specs() -> list[KernelSpec]:
    """In an order that does not depend on that of imports."""
    return sorted(SOURCES, key=lambda spec: (SOURCES[spec].file, spec.name))


def _view_types() -> list[str]:
    types = {}
    for operand, is_input in (pair for spec in SOURCES for pair in _operands(spec)):
        name, axes = _view_name(operand, is_input), f" isize shape[{operand.rank}], strides[{operand.rank}];"
        data = f"{'const ' * is_input}{storage_type(operand.dtype)} *data;"
        types[name] = f"typedef struct {{ {data}{axes if operand.rank else ''} }} {name};"
    return [types[name] for name in sorted(types)]


def _record(spec: KernelSpec) -> Iterator[str]:
    assert spec.signature
    yield "typedef struct {"
    for operand, is_input in _operands(spec):
        notes = ["optional"] * operand.optional + [operand.layout] * bool(operand.rank)
        yield f"{INDENT}{_view_name(operand, is_input)} {operand.name};" + (
            f" /* {', '.join(notes)} */" if notes else ""
        )
    for kind, name in _PARAMETER_TYPES.items():
        if fields := [field for field, own in spec.signature.parameters.items() if own is kind]:
            yield f"{INDENT}{name} {', '.join(fields)};"
    yield from (f"}} {record_name(spec.name)};", "")


def _kernels_by_file() -> dict[str, list[str]]:
    found = {file: [spec.name for spec in _specs() if SOURCES[spec].file == file] for file in FILES}
    return found | {FORMULA_FILE: ["formula"]}


def _kernels_header() -> str:
    lines = ["/* The parameter records of the kernels. */", "#pragma once", "", '#include "calls.h"', ""]
    lines += [*wrap("typedef enum {", FUNCTIONS, "} Function;"), ""]
    lines += ['/* Strides count elements. In a view of "rows" the last is 1. An absent view has null data. */']
    lines += [*_view_types(), "", *(line for spec in _specs() for line in _record(spec))]
    lines += ["/* The kernels of one instruction set. */", "struct Kernels {", f"{INDENT}const char *isa;"]
    for names in _kernels_by_file().values():
        lines += [f"{INDENT}void (*{name})(Worker *, const {record_name(name)} *);" for name in names]
    return "\n".join([*lines, "};", ""])


def _table_header() -> str:
    lines = ["/* The kernels that config.h asks for, and their table, for the instruction set `ISA`. */"]
    lines += ['#include "vectors.h"', ""]
    entries = []
    for file, names in _kernels_by_file().items():
        lines += [f"#if IRC_USES_{file.upper()}", f'#include "{file}.c"', "#endif"]
        entries += [f"#if IRC_USES_{file.upper()}", *(f"{INDENT}.{name} = {name}," for name in names), "#endif"]
    lines += ["", "#define QUOTE(name) #name", "#define NAME_OF(name) QUOTE(name)", ""]
    return "\n".join([*lines, "const Kernels IRC_NAME(ISA) = {", f"{INDENT}.isa = NAME_OF(ISA),", *entries, "};", ""])


@functools.cache
def runtime_sources() -> dict[str, str]:
    """By path: all but config.h."""
    root, sources = resources.files("irc.runtime.c"), {}
    for folder in ("", "kernels/", "simd/"):
        for file in sorted(root.joinpath(folder).iterdir(), key=lambda file: file.name):
            if file.name.endswith((".c", ".h")):
                sources[folder + file.name] = file.read_text("utf-8")
    return sources | {"kernels.h": _kernels_header(), "kernels/all.h": _table_header()}
