"""Writes the folder of the `c` target around the printed computation: interface, build files and weights."""

from __future__ import annotations

import json
from importlib import resources
from pathlib import Path
from string import Template

import attrs

from irc.backends.c.printer import Entry, GraphPrinter
from irc.backends.c.sources import FILE_UNIT, LIBRARY_UNITS, PROGRAM_UNITS, Config, runtime_sources
from irc.backends.c.state import StateTable
from irc.backends.c.syntax import RESERVED_WORDS, comment, indented, storage_type, wrap
from irc.backends.c.toolchain import NEEDED_FLAGS
from irc.backends.c.weights import Blob, embed
from irc.backends.program.names import Namer
from irc.backends.program.views import Buffer, View
from irc.ir import Module, dims
from irc.runtime.interpreter import declared_shape

SIGNATURE_FILE = "signature.json"
_CONTEXT_BYTES = 1024  # as in context.h

_LOAD_FROM_FILE = """\
    if (!weights || !path) return ${NAME}_BAD_ARGUMENT;
    Status status = irc_map_file(path, &weights->data, &weights->mapped_bytes);
    if (!status) status = irc_check_weights(weights->data, weights->mapped_bytes);
    if (status) ${name}_unload_weights(weights);
    return (${name}_status)status;"""
_LOAD_EMBEDDED = """\
    (void)path;
    return ${name}_use_weights(weights, irc_library.embedded_weights, irc_library.weight_bytes);"""


@attrs.define
class _Interface:
    """The members of the header's records."""

    entry: Entry
    given: list[Buffer] = attrs.Factory(list)
    results: list[View] = attrs.Factory(list)
    """With `given`, the program's inputs and outputs less those of the state."""
    sizes: dict[str, str] = attrs.Factory(dict)
    inputs: list[str] = attrs.Factory(list)
    outputs: list[str] = attrs.Factory(list)

    def __attrs_post_init__(self) -> None:
        entry, program = self.entry, self.entry.program
        self.given = program.inputs[: len(entry.state.lowered.inputs) if entry.state else None]
        self.results = program.outputs[: len(entry.state.lowered.outputs) if entry.state else None]
        namer = Namer(*RESERVED_WORDS)
        self.inputs = [namer.fresh(name, "input") for name in entry.input_names[: len(self.given)]]
        symbols = (symbol for symbol, (index, _) in program.input_symbols.items() if index < len(self.given))
        self.sizes = {symbol: namer.fresh(symbol) for symbol in symbols}
        namer = Namer(*RESERVED_WORDS)
        self.outputs = [namer.fresh(name, "output") for name in entry.output_names[: len(self.results)]]

    def input_shapes(self, record: str = "") -> list[list[str]]:
        return [
            [str(size) if isinstance(size, int) else record + self.sizes[str(size)] for size in buffer.whole.shape]
            for buffer in self.given
        ]

    def input_members(self) -> list[str]:
        lines = [f"int64_t {member}; /* a size that may differ from run to run */" for member in self.sizes.values()]
        ports = zip(self.entry.input_names, self.inputs, self.given, self.input_shapes(), strict=False)
        for name, member, buffer, shape in ports:
            note = f"{name}: {buffer.dtype}[{', '.join(shape)}]" + "; null for its default" * (
                buffer in self.entry.defaults
            )
            lines.append(f"const {storage_type(buffer.dtype)} *{member}; {comment(note)}")
        return lines or ["int unused;"]

    def output_members(self) -> list[str]:
        lines = []
        for name, member, view in zip(self.entry.output_names, self.outputs, self.results, strict=False):
            known = (
                size if isinstance(size, int) else self.sizes.get(dims.symbol_name(size) or "", "?")
                for size in view.shape
            )
            lines += [comment(f"{name}: {view.dtype}[{', '.join(map(str, known))}]")]
            shape = f" int64_t shape[{view.rank}];" if view.rank else ""
            lines += [f"struct {{ const {storage_type(view.dtype)} *data;{shape} }} {member};"]
        return lines or ["int unused;"]

    def run_lines(self, name: str) -> list[str]:
        views = self.results
        sizes = [size for shape in self.input_shapes("inputs->") for size in shape]
        lines = wrap("const void *const given[] = {", [f"inputs->{member}" for member in self.inputs] or ["NULL"], "};")
        lines += wrap("const isize given_shapes[] = {", sizes or ["0"], "};")
        lines += [f"const void *results[{len(views) or 1}];", f"isize shapes[{sum(view.rank for view in views) or 1}];"]
        call = "irc_step((Context *)model," if self.entry.state else "irc_run((Context *)model, 0,"
        lines += [f"Status status = {call} given, given_shapes, results, shapes);"]
        lines += [f"if (status) return ({name}_status)status;"]
        start = 0
        for index, (member, view) in enumerate(zip(self.outputs, views, strict=True)):
            lines.append(f"outputs->{member}.data = results[{index}];")
            if view.rank:
                lines.append(f"memcpy(outputs->{member}.shape, shapes + {start}, sizeof outputs->{member}.shape);")
            start += view.rank
        return lines


def write_folder(module: Module, entry: Entry, folder: Path, config: Config, embeds_weights: bool) -> None:
    blob, name = Blob(), config.prefix
    printer = GraphPrinter(blob.address)
    printer.add(entry)
    needs, interface = printer.needs, _Interface(entry)
    (folder / "src").mkdir(parents=True)
    fields = blob.write(folder / "weights.bin")
    state = entry.state
    fields += [state.field()] if state else []
    declarations = state.declarations() if state else []
    state_bytes = state.arena_bytes if state else 0
    if embeds_weights:
        embed(folder / "weights.bin", folder / "src" / "weights.c")
        (folder / "weights.bin").unlink()
        fields.append(".embedded_weights = IRC_NAME(weights)")
        declarations.append("extern const unsigned char IRC_NAME(weights)[];")

    library = ["graph.c", "weights.c" if embeds_weights else FILE_UNIT, *LIBRARY_UNITS]
    program = [*PROGRAM_UNITS, *([FILE_UNIT] if embeds_weights else [])]
    words = {
        "name": name,
        "NAME": name.upper(),
        "flags": " ".join(NEEDED_FLAGS),
        "library": " ".join([f"{name}.c", *(f"src/{unit}" for unit in library)]),
        "program": " ".join(f"src/{unit}" for unit in program),
        "arena_bytes": str(_CONTEXT_BYTES + needs.arena_bytes + needs.scratch_bytes + (state_bytes or 0)),
        "inputs": "\n".join(indented(interface.input_members())),
        "outputs": "\n".join(indented(interface.output_members())),
        "run": "\n".join(indented(interface.run_lines(name))),
        "example_inputs": ", ".join(
            f".{member} = ..." for member in [*interface.sizes.values(), *interface.inputs][:4]
        ),
        "example_files": " ".join(f"{member}.npy" for member in interface.inputs),
        **_weight_words(name, embeds_weights),
    }
    config = attrs.evolve(config, files=needs.files, functions=needs.functions)
    has_arena = not needs.slot_count and state_bytes is not None
    extras = [*(["arena"] if has_arena else []), *(["state"] if state else [])]
    files = {
        f"{name}.h": _filled("model.h", words, extras="".join(_filled(f"{extra}.h", words) for extra in extras)),
        f"{name}.c": _filled("model.c", words, extras="".join(_filled(f"{extra}.c", words) for extra in extras)),
        **{file: _filled(file, words) for file in ("Makefile", "CMakeLists.txt", "README.md")},
        SIGNATURE_FILE: _signature(module, config, state),
        "src/graph.c": printer.text(fields, declarations),
        "src/config.h": config.text(),
        **{f"src/{path}": text for path, text in runtime_sources().items()},
    }
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text, "utf-8", newline="\n")


def _weight_words(name: str, is_embedded: bool) -> dict[str, str]:
    load = Template(_LOAD_EMBEDDED if is_embedded else _LOAD_FROM_FILE).substitute(name=name, NAME=name.upper())
    if is_embedded:
        note, path, unload = "Checks the weights, which are compiled in. `path` is ignored.", "NULL", ""
    else:
        note, path = "Maps and checks the file weights.bin, which must not change while it is in use.", '"weights.bin"'
        unload = "    if (weights->mapped_bytes) irc_unmap_file(weights->data, weights->mapped_bytes);\n"
    row = f"`{'src/weights.c' if is_embedded else 'weights.bin'}` | The weights, which are the same for every processor"
    return {"load": load, "unload": unload, "load_comment": note, "example_path": path, "weights_row": row}


def _filled(template: str, words: dict[str, str], **more: str) -> str:
    text = resources.files("irc.backends.c").joinpath(f"templates/{template}.in").read_text("utf-8")
    return Template(text).substitute(words | more)


def _signature(module: Module, config: Config, state: StateTable | None) -> str:
    sides = state.lowered if state else module
    tables = {
        kind: [
            {"name": name, "dtype": value.dtype.numpy.name, "shape": declared_shape(value.type)}
            for name, value in ports.items()
        ]
        for kind, ports in (("inputs", sides.inputs), ("outputs", sides.outputs))
    }
    build = {"isas": list(config.isas), "kernels": sorted(config.files)}
    optional = {"optional": [name for name in module.defaults if name in sides.inputs]}
    return json.dumps(tables | optional | (state.signature() if state else {}) | build, indent=1) + "\n"
