"""Spells options of `irc.load` as a command."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from irc.frontends.base import own_flags


def is_spellable(name: str) -> bool:
    """Whether a flag that takes `a,b` can give this name."""
    return "," not in name and name == name.strip() and name.isprintable()


def compile_command(path: Path, options: Mapping[str, Any]) -> str:
    """A line for a POSIX shell."""
    words = ["irc", "compile", f"./{path}" if str(path).startswith("-") else str(path)]
    for key in ("format", "weights", "signature", "tags", "inputs", "outputs", *own_flags(), "target"):
        if value := options.get(key):
            words += [f"--{key.replace('_', '-')}", ",".join(value) if isinstance(value, list | tuple) else str(value)]
    for name, shape in (options.get("input_shapes") or {}).items():
        words += ["--input-shape", f"{name}={','.join('?' if size is None else str(size) for size in shape)}"]
    for name, value in (options.get("freeze") or {}).items():
        words += ["--freeze", f"{name}={value}"]
    for plugin in options.get("plugins", ()):
        words += ["--plugin", str(plugin)]
    return shlex.join(words)
