"""Gathers the source of the kernels that a model uses, and of nothing else, into one module."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
from collections.abc import Iterable
from typing import Any

import attrs

from irc.ir.errors import PluginError

_KERNELS = ("irc.runtime.reference.", "irc.runtime.numpy.", "irc.runtime.c.")
_HEADER = '"""The NumPy kernels that this model uses, copied from irc."""\n\nfrom __future__ import annotations'


@attrs.frozen(eq=False)
class _SourceModule:
    lines: list[str]
    definitions: dict[str, ast.stmt]
    imports: dict[str, tuple[str, ast.alias]]
    """By the name that it binds: the module after `from`, if any, and what is imported."""

    def text(self, statement: ast.stmt) -> str:
        """The statement with the comment above it, less any decorator that registers it with irc."""
        decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
        dropped = {n for d in decorators if self.uses_irc(d) for n in range(d.lineno - 1, d.end_lineno or 0)}
        start = (decorators[0] if decorators else statement).lineno - 1
        while start and self.lines[start - 1].startswith("#"):
            start -= 1
        return "\n".join(self.lines[n] for n in range(start, statement.end_lineno or 0) if n not in dropped)

    def uses_irc(self, expression: ast.expr) -> bool:
        imported = [
            self.imports[n.id] for n in ast.walk(expression) if isinstance(n, ast.Name) and n.id in self.imports
        ]
        modules = (origin or alias.name for origin, alias in imported)
        return any(name.partition(".")[0] == "irc" and not name.startswith(_KERNELS) for name in modules)


@functools.cache
def _read(module_name: str) -> _SourceModule:
    try:
        source = inspect.getsource(sys.modules[module_name])
    except (KeyError, OSError, TypeError):
        raise PluginError(f"the kernels of {module_name} cannot be copied: define them in a .py file") from None
    module = _SourceModule(source.split("\n"), {}, {})
    for statement in ast.parse(source).body:
        match statement:
            case ast.Import(names) | ast.ImportFrom(names=names):
                for alias in names:
                    origin = getattr(statement, "module", None) or ""
                    module.imports[alias.asname or alias.name.partition(".")[0]] = origin, alias
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.AnnAssign(ast.Name(name)):
                module.definitions[name] = statement
            case ast.Assign(targets):
                names_bound = (n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name))
                module.definitions.update(dict.fromkeys(names_bound, statement))
    return module


@functools.cache
def _global_names(module: _SourceModule, statement: ast.stmt) -> tuple[list[str], set[str]]:
    """The outer names that a statement mentions, and those of them that it needs in order to run."""
    skipped = [d for d in getattr(statement, "decorator_list", []) if module.uses_irc(d)]
    nodes = list(ast.walk(statement))
    hints = [
        hint for node in nodes for hint in (getattr(node, "annotation", None), getattr(node, "returns", None)) if hint
    ]
    ignored, in_hints = ({id(inner) for root in roots for inner in ast.walk(root)} for roots in (skipped, hints))
    names = [node for node in nodes if isinstance(node, ast.Name) and id(node) not in ignored]
    local: set[str] = set()
    if isinstance(statement, ast.FunctionDef):
        local = {n.arg for n in ast.walk(statement.args) if isinstance(n, ast.arg)}
        local |= {name.id for name in names if isinstance(name.ctx, ast.Store)} - _comprehension_targets(nodes)
    mentioned = [name for name in names if name.id not in local]
    return sorted({name.id for name in mentioned}), {name.id for name in mentioned if id(name) not in in_hints}


def _comprehension_targets(nodes: list[ast.AST]) -> set[str]:
    targets = (node.target for node in nodes if isinstance(node, ast.comprehension))
    return {name.id for target in targets for name in ast.walk(target) if isinstance(name, ast.Name)}


@attrs.define
class _Bundle:
    origins: dict[str, str] = attrs.Factory(dict)
    chunks: dict[ast.stmt, str] = attrs.Factory(dict)
    imports: dict[str, set[str]] = attrs.Factory(dict)

    def include(self, module_name: str, name: str, needed: bool = True) -> None:
        module = _read(module_name)
        if name in module.definitions:
            if name not in self.origins:
                self.origins[name], statement = module_name, module.definitions[name]
                mentioned, required = _global_names(module, statement)
                for other in mentioned:
                    self.include(module_name, other, other in required)
                self.chunks[statement] = module.text(statement)
            elif self.origins[name] != module_name:
                raise PluginError(f"{module_name} and {self.origins[name]} both define {name!r}; rename one")
        elif name in module.imports:
            origin, alias = module.imports[name]
            if origin.startswith(_KERNELS) and not alias.asname:
                self.include(origin, name)
            elif (origin or alias.name).partition(".")[0] in ("numpy", *sys.stdlib_module_names):
                self.imports.setdefault(origin, set()).add(ast.unparse(alias))
            elif needed:
                raise PluginError(f"a kernel in {module_name} uses {name!r}, but a package may need only NumPy")

    def import_lines(self) -> str:
        lines = [f"import {name}" for name in sorted(self.imports.pop("", ()))]
        lines += [f"from {origin} import {', '.join(sorted(names))}" for origin, names in sorted(self.imports.items())]
        groups = ([line for line in lines if line.split()[1].startswith("numpy") == numpy] for numpy in (False, True))
        return "\n\n".join("\n".join(group) for group in groups if group)


def bundle(definitions: Iterable[Any]) -> str:
    """A module with these functions and classes, each after all that it uses."""
    result = _Bundle()
    for definition in definitions:
        if definition.__name__ not in _read(definition.__module__).definitions:
            raise PluginError(f"the kernel {definition.__qualname__} must be defined at the top level of its module")
        result.include(definition.__module__, definition.__name__)
    return "\n\n\n".join([f"{_HEADER}\n\n{result.import_lines()}", *result.chunks.values()]) + "\n"
