"""The pass manager, the rule driver and the passes."""

from irc.transforms import decompositions, passes  # noqa: F401  (they register themselves)
from irc.transforms.base import Analyses, Numerics, Pass, define_analysis, define_pass, define_property, find_pass
from irc.transforms.decompositions.registry import decomposition
from irc.transforms.manager import PassManager, PassRun
from irc.transforms.pipeline import Fixpoint, default_pipeline, order, parse_passes
from irc.transforms.rewrite import RewritePass, Rule, apply_rules

__all__ = [
    "Analyses",
    "Fixpoint",
    "Numerics",
    "Pass",
    "PassManager",
    "PassRun",
    "RewritePass",
    "Rule",
    "apply_rules",
    "decomposition",
    "default_pipeline",
    "define_analysis",
    "define_pass",
    "define_property",
    "find_pass",
    "order",
    "parse_passes",
]
