"""MACE plans its memory when it loads a model, so every size must be known."""

from __future__ import annotations

import warnings

import attrs

from irc.ir import Dim, Gap, Module, UnsupportedError, dims, types
from irc.ir.errors import CompileWarning
from irc.transforms.base import Analyses, Pass
from irc.transforms.passes.fold_constants import FoldConstants
from irc.transforms.passes.infer_types import InferTypes


@attrs.frozen
class FixSizes(Pass):
    """Gives a dynamic batch the size 1, and refuses inputs with other dynamic sizes.

    It then folds what has become constant, dequantised weights included.
    """

    name = "fix-sizes"
    automatic = False
    preserves = ("pruned",)
    before = ("layout",)

    def run(self, module: Module, analyses: Analyses) -> bool:
        shapes = {name: x.type.shape or () for name, x in module.inputs.items() if x.static_shape is None}
        batches = {symbol for shape in shapes.values() if len(shape) > 1 for symbol in dims.symbols(shape[0])}
        batches -= {symbol for shape in shapes.values() for size in shape[1:] for symbol in dims.symbols(size)}
        ones: dict[str, Dim] = dict.fromkeys(batches, 1)
        for x in module.body.arguments:
            x.type = types.map_sizes(x.type, lambda size: dims.substitute(size, ones))
        unknown = [(name, x) for name, x in module.inputs.items() if x.static_shape is None]
        if gaps := [Gap("input", name, f"{x.type} is not static") for name, x in unknown]:
            raise UnsupportedError("the mace target", gaps, "Give the sizes with --input-shape.")
        for name in shapes:
            message = f"MACE needs static shapes, so {name!r} gets a batch of 1; --input-shape chooses another"
            warnings.warn(message, CompileWarning, stacklevel=1)
        inferred = InferTypes().run(module, analyses)
        folded = FoldConstants(dequantize=True).run(module, analyses)
        return bool(shapes) or inferred or folded
