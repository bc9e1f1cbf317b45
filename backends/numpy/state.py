"""The attributes that tell a package's `Model` how to keep its state."""

from __future__ import annotations

from collections.abc import Mapping

from irc.backends.numpy.printer import Package
from irc.backends.numpy.syntax import INDENT, literal, wrap
from irc.backends.program.state import Cache, LoweredModule
from irc.ir import Dim, dims
from irc.runtime.interpreter import declared_shape
from irc.runtime.numpy.state import CacheLayout
from irc.runtime.reference.signature import broadcast_size


def table_lines(name: str, rows: Mapping[str, object]) -> list[str]:
    return wrap(INDENT, f"{name} = {{", [f"{literal(key)}: {literal(row)}" for key, row in rows.items()], "}")


def state_lines(lowered: LoweredModule, package: Package) -> list[str]:
    inputs = lowered.module.inputs
    shapes = {state.name: list(declared_shape(inputs[state.name].type) or ()) for state in lowered.states}
    for cache in lowered.caches:
        for name in cache.names:
            shapes[name][cache.axis] = dims.spelled(inputs[cache.extent].shape[0])
    lines = table_lines(
        "state", {name: (inputs[name].dtype.numpy.name, tuple(shape)) for name, shape in shapes.items()}
    )
    lines += table_lines("_next", {state.name: state.output for state in lowered.states})
    lines += table_lines("_first_shapes", {x.name: tuple(map(dims.spelled, x.first_shape)) for x in lowered.states})
    lines += table_lines("_steady_axes", {state.name: state.steady_axes for state in lowered.replaced})
    if lowered.caches:
        lines += wrap(INDENT, "_caches = [", [_layout(lowered, cache, package) for cache in lowered.caches], "]")
    return lines


def _layout(lowered: LoweredModule, cache: Cache, package: Package) -> str:
    inputs = lowered.module.inputs
    length, growth, _ = inputs[cache.extent].shape
    sizes = map(dims.spelled, (length, inputs[cache.names[0]].shape[cache.axis], growth))
    arguments = [*map(literal, (cache.names, cache.axis, *sizes)), f"lambda sizes: {_size(cache.growth, package)}"]
    return f"{package.function(CacheLayout)}({', '.join(arguments)})"


def _size(dim: Dim, package: Package) -> str:
    def atom_text(atom: dims.Atom) -> str:
        arguments = [_size(argument, package) for argument in atom.arguments]
        if not arguments:
            return f"sizes[{literal(atom.name)}]"
        if atom.name in ("floordiv", "mod"):
            return f"(({arguments[0]}) {'//' if atom.name == 'floordiv' else '%'} ({arguments[1]}))"
        return f"{package.function(broadcast_size) if atom.name == 'broadcast' else atom.name}({', '.join(arguments)})"

    return dims.render(dim, atom_text)
