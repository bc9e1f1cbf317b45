"""Which kernel computes which op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from irc.ir import Op

Kernel: TypeAlias = Callable[..., Any]
KernelT = TypeVar("KernelT", bound=Kernel)

_KERNELS: dict[str, Kernel] = {}


def kernel(op_class: type[Op]) -> Callable[[KernelT], KernelT]:
    """Make the decorated function the kernel of an op. `irc.runtime.reference` states what a kernel must do."""

    def register(function: KernelT) -> KernelT:
        _KERNELS[op_class.name] = function
        return function

    return register


def find_kernel(op: Op | type[Op]) -> Kernel | None:
    """The op's kernel. Constants and ops with regions have none."""
    return _KERNELS.get(op.name)
