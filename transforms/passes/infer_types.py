"""Type refinement."""

from __future__ import annotations

from irc.ir import InferenceError, Module, TensorType, ops, types
from irc.transforms.base import Analyses, Pass, define_pass
from irc.transforms.edit import sharpest


@define_pass("infer-types")
class InferTypes(Pass):
    """Infers types and symbolic contents again, so that what other passes learned reaches later nodes."""

    group = "simplify"
    after = ("prune",)
    preserves = ("pruned", "live-nodes")

    def run(self, module: Module, analyses: Analyses) -> bool:
        changed = False
        for node in module.walk():
            if isinstance(node.op, ops.Constant):
                continue
            try:
                inferred = node.op.result_types(node.operands, node.regions)
            except InferenceError as error:
                if node.block is not module.body:
                    continue  # what was just learned may also show that this region never runs
                raise InferenceError(f"{node}: {error}") from None
            for result, type_ in zip(node.results, inferred, strict=True):
                if isinstance(type_, TensorType) and type_ != result.type and types.compatible(result.type, type_):
                    refined = sharpest(result.type, type_)
                    changed |= refined != result.type
                    result.type = refined
            node.update_contents()
        return changed
