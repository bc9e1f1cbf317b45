"""Brings a module that the first release stored up to date."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable

from irc.ir import Module, ops


def migrate(module: Module) -> Module:
    """That release kept ONNX Runtime's ops as `opaque` nodes, and lowered them only when compiling."""
    if not any(isinstance(node.op, ops.Opaque) and not node.op.reason for node in module.walk()):
        return module
    lower: Callable[[Module], Module] = pkgutil.resolve_name("irc.frontends.onnx.contrib:lower_stored_nodes")
    return lower(module)
