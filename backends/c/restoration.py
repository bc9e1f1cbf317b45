"""How a package's NumPy fallback gets constants back from their packed forms, so that none is stored twice."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from irc.backends.c.builder import CBuilder
from irc.backends.program.views import Buffer, Recipe, View
from irc.backends.program.weights import array_of
from irc.ir import Array, DType
from irc.ir.ops.bits import PACKED_BITS
from irc.runtime.c import formats, packing
from irc.runtime.reference import cast, quantization, shape

RESHAPING = (shape.reshape, shape.squeeze, shape.unsqueeze)


def at_load(like: View, function: Callable[..., Array], *arguments: Any, **keywords: Any) -> View:
    """A weight with the type of `like` that no file holds."""
    recipe = Recipe(function, arguments, keywords, at_load=True)
    return Buffer(like.buffer.name, "weight", like.dtype, like.shape, recipe).whole


def note_restoration(p: CBuilder, weight: View, equal: View) -> None:
    """`equal` has the elements of the weight and is made at load. So can the constant that the weight comes from."""
    p.restored[weight] = equal
    while isinstance(recipe := weight.buffer.source, Recipe):
        operand = _operand_from(recipe, equal) if recipe.at_load else None
        if operand is None:
            return
        weight, equal = recipe.arguments[0], operand
    assert isinstance(equal.buffer.source, Recipe)
    p.restorations[weight.buffer] = equal.buffer.source


def _operand_from(recipe: Recipe, result: View) -> View | None:
    """The recipe's first operand, if its result tells that exactly."""
    function, (operand, *others), keywords = recipe.function, recipe.arguments, recipe.keywords
    if function is shape.transpose:
        return at_load(operand, function, result, perm=tuple(np.argsort(keywords["perm"]).tolist()))
    if function in RESHAPING:
        return at_load(operand, packing.with_sizes, result, operand.shape)
    if function is cast.cast and operand.dtype in (DType.FLOAT16, DType.BFLOAT16) and result.dtype == DType.FLOAT32:
        return at_load(operand, function, result, dtype=str(operand.dtype))
    if function is cast.unpack and result.dtype == DType.BFLOAT16:
        return at_load(operand, formats.half_bits, result, "bfloat16")
    if function is cast.unpack:
        guess = at_load(operand, formats.pack_fields, result, PACKED_BITS[result.dtype])
    elif function is quantization.dequantize:
        guess = at_load(
            operand, quantization.quantize, result, *others, **keywords, dtype=str(operand.dtype), saturate=True
        )
    else:
        return None
    return guess if np.array_equal(array_of(guess.buffer), array_of(operand.buffer)) else None
