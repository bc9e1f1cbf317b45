"""Which weights a run expands anew, just before they are read, so that no expanded copy is kept."""

from __future__ import annotations

import math

from irc.backends.program.steps import Parameter
from irc.backends.program.views import Recipe, View
from irc.backends.program.weights import is_made_at_load
from irc.runtime.reference.cast import cast, unpack
from irc.runtime.reference.quantization import centre_qvalues, dequantize

MAX_KEPT_ELEMENTS = 2**13
"""Expanding a smaller weight takes mostly the time of Python's calls, and keeping it takes little room."""


def run_time_recipe(argument: Parameter) -> Recipe | None:
    """How to make the argument, if it is a large weight that is stored smaller."""
    if not isinstance(argument, View) or not argument.is_whole or not is_made_at_load(argument.buffer):
        return None
    recipe = argument.buffer.source
    assert isinstance(recipe, Recipe)
    if any(map(run_time_recipe, recipe.arguments)):
        return recipe
    if recipe.function not in (cast, unpack, dequantize, centre_qvalues):
        return None
    count = math.prod(size for size in argument.shape or recipe.arguments[0].shape if isinstance(size, int))
    return recipe if count > MAX_KEPT_ELEMENTS else None
