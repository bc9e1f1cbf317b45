"""Type refinement."""

from __future__ import annotations

from irc.ir import InferenceError, Module, Node, Op, TensorType, ops, types
from irc.transforms.base import Analyses, Pass, define_pass
from irc.transforms.edit import refined_type


def _is_up_to_date(node: Node[Op]) -> bool:
    """Whether inference plainly has nothing to add, which is so for most nodes and far quicker to tell."""
    if isinstance(node.op, ops.Constant):
        return True
    if not isinstance(node.op, (ops.Unary, ops.Binary)) or not node.result.dtype.is_float:
        return False
    shape = node.result.type.shape
    return node.operands[0].type.shape == shape and node.operands[-1].type.shape in (shape, ())


@define_pass("infer-types")
class InferTypes(Pass):
    """Infers types and symbolic contents again, so that what other passes learned reaches later nodes."""

    group = "simplify"
    after = ("prune",)
    preserves = ("pruned", "live-nodes")

    def run(self, module: Module, analyses: Analyses) -> bool:
        changed = False
        for node in module.walk():
            if _is_up_to_date(node):
                continue
            try:
                inferred = node.op.result_types(node.operands, node.regions)
            except InferenceError as error:
                if node.block is not module.body:
                    continue  # what was just learned may also show that this region never runs
                raise InferenceError(f"{node}: {error}") from None
            for result, type_ in zip(node.results, inferred, strict=True):
                if isinstance(type_, TensorType) and type_ != result.type and types.compatible(result.type, type_):
                    refined = refined_type(result.type, type_)
                    changed |= refined != result.type
                    result.type = refined
            node.update_contents(inferred)
        return changed
