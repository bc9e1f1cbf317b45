"""Applies a list of transforms to a GraphDef file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import attrs
from google.protobuf import text_format

from irc import api
from irc.backends.base import find_backend
from irc.destinations import check_file, writing
from irc.formats.tensorflow import GraphDef
from irc.report import Report
from irc.tf_graph_tool.defaults import add_default_attributes
from irc.tf_graph_tool.plan import make_plan
from irc.tf_graph_tool.source import load
from irc.tf_graph_tool.syntax import parse_transforms


def transform_graph(
    source: Path, out: Path, inputs: Sequence[str], outputs: Sequence[str], transforms: str, as_text: bool = False
) -> Report:
    plan = make_plan(parse_transforms(transforms))
    check_file(out, [source])
    module = load(source, inputs, outputs, plan)
    # Legalising folds constants, so it comes before the weights are rounded.
    module = api.optimize(module, passes=api.plan(find_backend("graphdef", level=0), 0, plan.passes))
    with writing(out, [source]) as draft:
        report = api.compile(module, "graphdef", draft, level=0, passes=plan.rounding, obfuscate=plan.obfuscate)
        if plan.default_attributes or as_text:
            graph = GraphDef.FromString(draft.read_bytes())
            if plan.default_attributes:
                add_default_attributes(graph)
            text = as_text and text_format.MessageToBytes(graph)
            draft.write_bytes(text or graph.SerializeToString(deterministic=True))
    return attrs.evolve(report, out=out)
