"""Loads irc's own text form, so that a module written with `--target ir` compiles again."""

from __future__ import annotations

from pathlib import Path

from irc.formats.wire import note_read
from irc.frontends.base import Frontend, define_frontend
from irc.frontends.candidate import Candidate
from irc.frontends.migration import migrate
from irc.frontends.options import LoadOptions, declare_input, reserve_size_names
from irc.ir import Module, OptionError, TensorType, Value, dims, read, types
from irc.ir.origins import OriginDigests
from irc.runtime.folding import FoldingBuilder


@define_frontend("ir")
class IrText(Frontend):
    """It has no oracle, since the interpreter defines what the text means."""

    def sniff(self, candidate: Candidate) -> bool:
        return candidate.opens_with(r"irc\s+\d|graph\s*\(")

    def load(self, path: Path, options: LoadOptions) -> Module:
        return migrate(load(path, options))


def load(path: Path, options: LoadOptions) -> Module:
    """Options name the module's inputs and outputs; to cut it elsewhere, edit the text."""
    source = read(path, on_weights=note_read)
    OriginDigests(source).drop_stale()
    options.check_names([*source.input_names, *source.output_names])
    if options.outputs is not None:
        outputs = source.outputs | {name: value for name, value in source.inputs.items() if name not in source.outputs}
        source.output_names, source.body.results = list(options.outputs), [outputs[name] for name in options.outputs]
    if options.inputs is None and not options.input_shapes and not options.freeze:
        OriginDigests(source).record()
        return source
    for name in (*(options.inputs or ()), *options.input_shapes, *options.freeze):
        if name not in source.inputs:
            raise OptionError(f"{name!r} is not an input of the module, whose inputs are {source.input_names}")
    return _specialise(source, options)


def _specialise(source: Module, options: LoadOptions) -> Module:
    module = Module(metadata=source.metadata)
    for value in (*source.body.arguments, *(result for node in source.walk() for result in node.results)):
        module.reserve_symbols(value.type)
    reserve_size_names(module, options.input_shapes.values())
    b, inputs = FoldingBuilder(module), source.inputs
    wanted = source.input_names if options.inputs is None else options.inputs
    arguments: dict[str, Value] = {}
    for name in dict.fromkeys([*wanted, *source.input_names]):
        value, default = inputs[name], source.defaults.get(name)
        if name in options.freeze or (name in wanted and name in options.input_shapes):
            shape = [size if isinstance(size, int) else dims.symbol_name(size) for size in value.shape]
            arguments[name] = declare_input(b, options, name, value.dtype, shape, default)
            if not types.compatible(arguments[name].type, TensorType(value.dtype, [None] * value.rank)):
                raise OptionError(f"input {name!r} has rank {value.rank}")
        elif name in wanted:
            arguments[name] = module.add_input(name, value.type, default)
        elif default is not None:
            arguments[name] = b.const(default, value.dtype)
        else:
            raise OptionError(f"--inputs leaves out {name!r}; add it, or give it a value with --freeze")
    results = b.inline(source.body, [arguments[name] for name in source.input_names])
    for name, result in zip(source.output_names, results, strict=True):
        module.add_output(name, result)
    OriginDigests(module).record()
    return module
