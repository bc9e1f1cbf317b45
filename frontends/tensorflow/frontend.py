"""TensorFlow's three containers, as frontends."""

from __future__ import annotations

import os
import re
from pathlib import Path

from irc.frontends.base import Frontend, define_frontend
from irc.frontends.candidate import Candidate
from irc.frontends.options import LoadOptions
from irc.frontends.oracle import Oracle
from irc.frontends.outline import Outline
from irc.frontends.tensorflow import containers, outline
from irc.frontends.tensorflow.importing.importer import CONTROL_OPS, GRAPH_OPS
from irc.frontends.tensorflow.lowering import LOWERINGS
from irc.ir import ModelError, Module

_CHECKPOINT_PART = re.compile(r"\.(index|data-\d+-of-\d+)$", re.IGNORECASE)


def supported_ops() -> set[str]:
    """The names of all TensorFlow ops that irc lowers, those of plugins included."""
    return {*LOWERINGS, *GRAPH_OPS, *CONTROL_OPS}


def _is_node(candidate: Candidate, field: int | memoryview | None) -> bool:
    """Whether this is a NodeDef: a name, then an op's name."""
    inner = candidate.fields_in(field)
    op = inner.get(2)
    return 1 in inner and isinstance(op, memoryview) and re.fullmatch(rb"[\w>.]+", op) is not None


class _Container(Frontend):
    framework = "tensorflow"
    oracle = Oracle("TensorFlow", "irc.frontends.tensorflow.oracle:run", extra="tensorflow")

    def supported_ops(self) -> set[str]:
        return supported_ops()


@define_frontend("graphdef")
class GraphDef(_Container):
    def sniff(self, candidate: Candidate) -> bool:
        if candidate.opens_with(r"(node|library|versions)\s*:?\s*[{<\[]"):
            return True
        return 100 not in candidate.fields and _is_node(candidate, candidate.fields.get(1))

    def load(self, path: Path, options: LoadOptions) -> Module:
        return containers.load_graphdef(path, options)

    def outline(self, path: Path, options: LoadOptions) -> Outline:
        return outline.graphdef(path, options)


@define_frontend("savedmodel")
class SavedModel(_Container):
    def sniff(self, candidate: Candidate) -> bool:
        if any(os.path.isfile(candidate.path / name) for name in containers.SAVED_MODEL_FILES):
            return True
        if candidate.opens_with(r"saved_model_schema_version\s*:|meta_graphs\s*:?\s*[{<]"):
            return True
        # A version and then graphs. An ONNX model begins alike, and has its graph in field 7.
        fields = candidate.fields
        return isinstance(fields.get(1), int) and 2 in fields and 7 not in fields

    def load(self, path: Path, options: LoadOptions) -> Module:
        return containers.load_saved_model(path, options)

    def outline(self, path: Path, options: LoadOptions) -> Outline:
        return outline.saved_model(path, options)


@define_frontend("checkpoint")
class Checkpoint(_Container):
    def sniff(self, candidate: Candidate) -> bool:
        path = candidate.path
        if path.is_dir():
            return any(path.glob("*.meta"))
        # A V1 checkpoint is a file with the very name of its prefix.
        prefix = path.with_name(_CHECKPOINT_PART.sub("", path.name) or path.name)
        if os.path.isfile(f"{prefix}.meta"):
            return True
        if os.path.isfile(f"{prefix}.index") and (prefix != path or not path.exists()):
            raise ModelError(f"the checkpoint {prefix} has no .meta file; name its graph, and add --weights {prefix}")
        if candidate.opens_with(r"(meta_info_def|graph_def)\s*:?\s*[{<]"):
            return True
        # Field 2 of a MetaGraphDef is its graph. A GraphDef has its library there, and a Caffe net a layer.
        first, graph = candidate.fields.get(1), candidate.fields_in(candidate.fields.get(2))
        is_other = isinstance(first, int) or 100 in candidate.fields or (graph.keys() >= {4, 5} and 1 not in graph)
        return bool(graph) and not is_other and not _is_node(candidate, first)

    def load(self, path: Path, options: LoadOptions) -> Module:
        return containers.load_checkpoint(path, options)

    def outline(self, path: Path, options: LoadOptions) -> Outline:
        return outline.checkpoint(path, options)
