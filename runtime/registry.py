"""Which kernel computes which op."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from irc.ir import Op
from irc.runtime import kernels

Kernel: TypeAlias = Callable[..., Any]
KernelT = TypeVar("KernelT", bound=Kernel)

_SAME_NAME = "add mod sign reciprocal sqrt exp expm1 log log1p floor ceil sin cos tan sinh cosh tanh"
_SAME_NAME += " equal not_equal less less_equal greater greater_equal"
_UFUNCS: dict[str, Kernel] = {name: getattr(np, name) for name in _SAME_NAME.split()} | {
    "sub": np.subtract, "mul": np.multiply, "div": np.divide, "floor_div": np.floor_divide, "rem": np.fmod,
    "min": np.minimum, "max": np.maximum, "neg": np.negative, "abs": np.absolute, "round": np.rint,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert,
    "shift_left": np.left_shift, "shift_right": np.right_shift, "is_nan": np.isnan, "is_inf": np.isinf,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
}  # fmt: skip
_REGISTERED: dict[str, Kernel] = {}


def kernel(op_class: type[Op]) -> Callable[[KernelT], KernelT]:
    """Make the decorated function the kernel of an op. `irc.runtime.kernels` states what a kernel must do."""

    def register(function: KernelT) -> KernelT:
        _REGISTERED[op_class.name] = function
        return function

    return register


@functools.cache
def _built_in() -> dict[str, Kernel]:
    found = dict(_UFUNCS)
    for info in pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}."):
        for name, member in vars(importlib.import_module(info.name)).items():
            if getattr(member, "__module__", None) == info.name:
                found[name.removesuffix("_")] = member
    return found


def find_kernel(op: Op | type[Op]) -> Kernel | None:
    """The op's kernel. Constants and ops with regions have none."""
    if op.name in _REGISTERED:
        return _REGISTERED[op.name]
    # A plugin's op must not pick up a helper that happens to share its name.
    return _built_in().get(op.name) if op.__module__.startswith("irc.ir.") else None
