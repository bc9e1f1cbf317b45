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
from irc.tf_graph_tool.settings import settings_for
from irc.tf_graph_tool.source import load
from irc.tf_graph_tool.syntax import parse_transforms


def transform_graph(
    source: Path, out: Path, inputs: Sequence[str], outputs: Sequence[str], transforms: str, as_text: bool = False
) -> Report:
    settings = settings_for(parse_transforms(transforms))
    check_file(out, [source])
    module = load(source, inputs, outputs, settings)
    # Legalising folds constants, so it comes before the weights are rounded.
    module = api.optimize(module, passes=api.build_pipeline(find_backend("graphdef", level=0), 0, settings.passes))
    with writing(out, [source]) as draft:
        report = api.compile(module, "graphdef", draft, level=0, passes=settings.rounding, obfuscate=settings.obfuscate)
        if settings.default_attributes or as_text:
            graph = GraphDef.FromString(draft.read_bytes())
            if settings.default_attributes:
                add_default_attributes(graph)
            text = as_text and text_format.MessageToBytes(graph)
            draft.write_bytes(text or graph.SerializeToString(deterministic=True))
    return attrs.evolve(report, out=out)
