"""What a user may ask of any frontend, and how that shapes a module's inputs."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import numpy as np

from irc.ir import Array, Builder, Dim, DType, Module, OptionError, TensorType, Value, dims
from irc.ir.errors import suggest

ShapeSpec: TypeAlias = Sequence[int | str | None]
"""A shape as people and files give it: sizes, names of dynamic sizes, and None for nameless ones."""


@attrs.frozen(kw_only=True)
class LoadOptions:
    """The flags of `irc compile` that concern the source. Tensors are named as in the source."""

    inputs: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    input_shapes: Mapping[str, ShapeSpec] = attrs.Factory(dict)
    freeze: Mapping[str, Any] = attrs.Factory(dict)
    weights: Path | None = None
    signature: str | None = None
    tags: Sequence[str] | None = None
    own: Mapping[str, Any] = attrs.Factory(dict)
    """The values of the options that the frontend declares in its `flags`."""

    def check_names(self, known: Collection[str]) -> None:
        """Every tensor that the options name must be among `known`."""
        named = {"--inputs": self.inputs, "--outputs": self.outputs}
        for flag, names in (named | {"--input-shape": list(self.input_shapes), "--freeze": list(self.freeze)}).items():
            for name in names or ():
                if name not in known:
                    raise OptionError(f"{flag}: the model has no tensor {name!r}{suggest(name, known)}")
            if len(set(names or ())) < len(names or ()):
                raise OptionError(f"{flag} names a tensor twice")


def reserve_size_names(module: Module, shapes: Iterable[ShapeSpec | None]) -> None:
    """Keep the names in these shapes from the nameless sizes of inputs that are declared earlier."""
    module.reserve_names(size for shape in shapes for size in shape or () if isinstance(size, str))


def declare_input(
    b: Builder, options: LoadOptions, name: str, dtype: DType, shape: ShapeSpec | None, default: Array | None = None
) -> Value:
    """An input with `--input-shape` applied, or the constant that `--freeze` makes of it.

    `shape` is the declared one, or None for an unknown rank. Equal names in it mean equal sizes across all inputs.
    """
    shape = options.input_shapes.get(name, shape)
    if name in options.freeze:
        return b.const(_frozen_array(name, options.freeze[name], dtype, shape), dtype)
    if shape is None:
        raise OptionError(f"the rank of input {name!r} is unknown; give it with --input-shape {name}=batch,224,224,3")
    sizes: list[Dim | None] = [dims.symbol(size) if isinstance(size, str) else size for size in shape]
    return b.module.add_input(name, TensorType(dtype, sizes), default)


def _frozen_array(name: str, given: Any, dtype: DType, shape: ShapeSpec | None) -> Array:
    try:
        array = np.asarray(json.loads(_as_json(given)) if isinstance(given, str) else given)
        if array.dtype.kind not in "biufc":
            raise ValueError("not numeric")
        with np.errstate(all="ignore"):
            converted = array.astype(dtype.numpy)
        if dtype.numpy.kind in "biu" and not np.array_equal(array, converted):
            raise ValueError("not exact")
    except (ValueError, OverflowError, RecursionError):
        raise OptionError(f"--freeze {name}: {given!r} is not a {dtype} value, such as 1, true or [1, 2]") from None
    if shape is None:
        return converted
    if converted.ndim == 0 and all(isinstance(size, int) for size in shape):
        return np.broadcast_to(converted, np.array(shape, np.int64))
    if converted.ndim != len(shape) or any(
        isinstance(want, int) and want != got for want, got in zip(shape, converted.shape, strict=True)
    ):
        raise OptionError(f"--freeze {name}: the value has shape {list(converted.shape)}, the input {list(shape)}")
    return converted


def _as_json(text: str) -> str:
    """People write `True` and `1,2` for JSON's `true` and `[1,2]`."""
    text = text.strip().lower()
    return f"[{text}]" if "," in text and not text.startswith("[") else text
