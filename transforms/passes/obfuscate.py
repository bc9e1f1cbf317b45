"""Name hiding."""

from __future__ import annotations

import itertools
import string
from collections.abc import Collection, Iterator

import attrs

from irc.ir import Dim, Gap, Module, UnsupportedError, dims, ops, types
from irc.ir.origins import drop_origins
from irc.transforms.base import Analyses, Pass, define_pass

# These describe the signature, or are needed to load the file at all.
_KEPT_METADATA = ("onnx.dim_names", "onnx.opsets")


def short_names(taken: Collection[str]) -> Iterator[str]:
    """All base-62 names that are free, shortest first."""
    for length in itertools.count(1):
        names = map("".join, itertools.product(string.ascii_letters + string.digits, repeat=length))
        yield from (name for name in names if name not in taken)


@define_pass("obfuscate")
class Obfuscate(Pass):
    """Replaces every name but those in the signature, and drops source names, messages and doc strings.

    It hides names, not weights or structure.
    """

    automatic = False
    preserves = ("pruned", "layout", "legal", "compressed")

    name_map: dict[str, list[str]] = attrs.field(factory=dict, repr=False, eq=False)
    """Receives, for each new name, the source nodes and the tensor name that it stands for."""

    def run(self, module: Module, analyses: Analyses) -> bool:
        drop_origins(module)  # they hold source nodes, names and all
        nodes = list(module.walk())
        if gaps := [Gap(n.op.op, "".join(n.sources[-1:])) for n in nodes if isinstance(n.op, ops.Opaque)]:
            raise UnsupportedError("obfuscation", gaps, "irc cannot tell which text in a foreign op is a name.")
        ports = {value: name for name, value in (*module.outputs.items(), *module.inputs.items())}
        kept_symbols = {name for value in ports for size in value.type.shape or () for name in dims.symbols(size)}
        names = short_names({*module.input_names, *module.output_names, *kept_symbols})
        symbols: dict[str, Dim] = {}

        def rename_symbols(size: Dim) -> Dim:
            for symbol in sorted(dims.symbols(size) - kept_symbols - symbols.keys()):
                symbols[symbol] = dims.symbol(next(names))
                module.reserve_names(dims.symbols(symbols[symbol]))
            return dims.substitute(size, symbols)

        for node in nodes:
            for value in (*node.results, *(argument for region in node.regions for argument in region.arguments)):
                alias = ports.get(value) or next(names)
                self.name_map[alias] = list(dict.fromkeys(filter(None, (*node.sources, value.name))))
                value.name, value.type = alias, types.map_sizes(value.type, rename_symbols)
            node.sources = tuple(result.name for result in node.results[:1])
            if isinstance(node.op, ops.Guard):
                node.op = ops.Guard(f"check {node.result.name} failed")
            node.update_contents()
        for value in module.body.arguments:
            value.name = ports[value]
        module.metadata = {key: text for key, text in module.metadata.items() if key in _KEPT_METADATA}
        return True
