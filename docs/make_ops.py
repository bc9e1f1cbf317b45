"""Prints docs/ops.md from the op definitions."""

import inspect
import itertools
import sys

import attrs

from irc.ir import Op, registered_ops
from irc.ir.text.printer import attribute_text


def signature(op: type[Op]) -> str:
    parts = []
    for parameter in list(inspect.signature(op.infer).parameters.values())[1:]:
        if parameter.kind is parameter.VAR_POSITIONAL:
            parts.append(f"%{parameter.name}...")
        elif parameter.kind is not parameter.KEYWORD_ONLY:
            parts.append(f"%{parameter.name}" + "?" * (parameter.default is not parameter.empty))
    for field in attrs.fields(op):
        fixed = field.default is not attrs.NOTHING and not isinstance(field.default, attrs.Factory)
        parts.append(f"{field.name}={attribute_text(field.default) if fixed else '...'}")
    return f"{op.name}({', '.join(parts)})"


def prose(docstring: str | None) -> str:
    return " ".join((docstring or "").split()).replace("|", "\\|")


def page() -> str:
    lines = ["# Ops", "", "`make docs` writes this page from the definitions. `?` marks an optional operand."]
    ours = [op for op in registered_ops().values() if op.__module__.startswith("irc.ir.")]
    for module, group in itertools.groupby(sorted(ours, key=lambda op: op.__module__), lambda op: op.__module__):
        family = list(group)
        lines += ["", f"## {module.rpartition('.')[2].capitalize()}", "", prose(sys.modules[module].__doc__)]
        for base in dict.fromkeys(base for op in family for base in reversed(op.__mro__[1:])):
            if base.__module__ == module and base not in ours and attrs.fields(base):
                lines += ["", prose(base.__doc__)]
        lines += ["", "| Op | Result |", "|---|---|"]
        lines += [f"| `{signature(op)}` | {prose(op.__doc__)} |" for op in family]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.write(page())
