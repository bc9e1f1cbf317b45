"""Which ops each frontend lowers and each target writes, read from the registries."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable
from typing import Any

from irc.backends.base import find_backend
from irc.frontends import caffe, onnx, tensorflow
from irc.ir import Op, ops
from irc.ir.op import registered_ops
from irc.runtime.registry import find_kernel
from irc.transforms.decompositions.registry import DECOMPOSITIONS


class Support(enum.StrEnum):
    """How a target takes an op. Some attributes and dtypes of it may still be refused."""

    DIRECT = "yes"
    DECOMPOSED = "decomposed"
    NONE = "-"
    UNKNOWN = "?"
    """The target decides node by node, and keeps no table."""


def _onnx_ops() -> set[str]:
    from onnx import defs  # noqa: PLC0415  (takes a second to import)

    schemas: list[Any] = [schema for schema in defs.get_all_schemas() if not schema.domain]
    # The frontend expands an op that ONNX defines as a function of others.
    expanded = (schema.name for schema in schemas if schema.has_function or schema.has_context_dependent_function)
    return {*onnx.LOWERINGS, *expanded}


FRONTENDS: dict[str, Callable[[], set[str]]] = {
    "tensorflow": tensorflow.supported_ops,
    "onnx": _onnx_ops,
    "caffe": lambda: set(caffe.LOWERINGS),
}
"""Each gives the names of the source ops that it lowers, those of the plugins loaded so far included."""


def target_support(target: str) -> dict[str, Support]:
    """By IR op. A backend's table of emitters is the `EMITTERS` of the module that defines it."""
    backend = find_backend(target)
    emitters = getattr(inspect.getmodule(type(backend)), "EMITTERS", None)
    # A rule on every op changes dtypes, and says nothing about any one op.
    roots = tuple({root for rule in (*backend.decompositions, *DECOMPOSITIONS) for root in rule.roots} - {Op})

    def support(op: type[Op]) -> Support:
        if target == "ir" or (target == "numpy" and (op.region_count or find_kernel(op))) or op in (emitters or ()):
            return Support.DIRECT
        if emitters is None and target != "numpy":
            return Support.UNKNOWN
        return Support.DECOMPOSED if issubclass(op, roots) else Support.NONE

    return {name: support(op) for name, op in sorted(registered_ops().items()) if op not in (ops.Constant, ops.Opaque)}
