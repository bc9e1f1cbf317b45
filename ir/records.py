"""The decorator for the bases of ops and backends."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar, dataclass_transform

import attrs

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(attrs.field,))
def base_record(*, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    """`attrs.frozen`, in a form whose fields mypy follows into classes made by `define_op` and its like."""
    return attrs.frozen(kw_only=kw_only)
