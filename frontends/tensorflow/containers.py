"""The files that hold a graph: GraphDefs, SavedModels, and MetaGraphs with their checkpoints."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from irc.formats.tensorflow import read_message
from irc.formats.tensorflow.checkpoint import Checkpoint, open_checkpoint
from irc.formats.wire import map_file
from irc.frontends.options import LoadOptions
from irc.frontends.tensorflow.graph.nodes import Graph
from irc.frontends.tensorflow.importing.convert import convert
from irc.frontends.tensorflow.interface.request import Signature
from irc.frontends.tensorflow.resources.restore import SavedVariables
from irc.frontends.tensorflow.resources.tables import Startup
from irc.ir import ModelError, Module, OptionError
from irc.ir.errors import suggest

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")

_CHECKPOINT_SUFFIX = re.compile(r"\.(meta|index|data-\d+-of-\d+)$", re.IGNORECASE)


def load_graphdef(path: Path, options: LoadOptions) -> Module:
    """A frozen graph, or one whose variables are in the checkpoint that `--weights` names."""
    return import_graphdef(map_file(path), options, origin=str(path))


def import_graphdef(
    data: bytes | memoryview, options: LoadOptions, signature: Signature | None = None, origin: str = "the model"
) -> Module:
    """A serialized GraphDef. A `signature` gives the default inputs and outputs, and their names."""
    if options.signature is not None or options.tags is not None:
        raise OptionError(f"--signature and --tags choose within a SavedModel, and {origin} is none")
    graph = Graph(*read_message("GraphDef", memoryview(data), origin))
    saved = SavedVariables(graph, _named_checkpoint(options.weights)) if options.weights else None
    return convert(graph, options, signature, saved)


def load_saved_model(path: Path, options: LoadOptions) -> Module:
    """A SavedModel's folder, or the `saved_model.pb` in it."""
    if path.is_dir():
        path = next((path / name for name in SAVED_MODEL_FILES if (path / name).is_file()), path / "saved_model.pb")
    model, contents = read_message("SavedModel", map_file(path), str(path))
    meta_graph = choose_meta_graph(model.meta_graphs, options.tags)
    startup = Startup.of(meta_graph, path.parent / "assets")
    return _convert_meta_graph(meta_graph, contents, path.parent / "variables" / "variables", options, startup)


def load_checkpoint(path: Path, options: LoadOptions) -> Module:
    """A checkpoint with its `.meta` file, given as its prefix, any of its files, or its folder."""
    prefix = checkpoint_prefix(path)
    if not path.is_file() or (path != prefix and path.suffix.lower() != ".meta") or Path(f"{path}.meta").is_file():
        path = Path(f"{prefix}.meta")
    meta_graph, contents = read_message("MetaGraphDef", map_file(path), str(path))
    return _convert_meta_graph(meta_graph, contents, prefix, options)


def _convert_meta_graph(
    meta_graph: Any, contents: Sequence[memoryview], prefix: Path, options: LoadOptions, startup: Startup | None = None
) -> Module:
    graph = Graph(meta_graph.graph_def, contents)
    checkpoint = _named_checkpoint(options.weights) if options.weights else open_checkpoint(prefix)
    saved = SavedVariables(graph, checkpoint, meta_graph.saver_def.restore_op_name)
    signature = choose_signature(meta_graph.signature_def, options)
    # TensorFlow 2 names this placeholder so. Its graphs call the model only on behalf of a signature.
    if "saver_filename" in graph.nodes and not signature.outputs and not options.outputs:
        remedy = "save it again with `tf.saved_model.save(model, folder, signatures=function)`"
        raise ModelError(f"the SavedModel has no signature, so nothing says what to compile; {remedy}")
    return convert(graph, options, signature, saved, startup)


def checkpoint_prefix(path: Path) -> Path:
    if not path.is_dir():
        return path.with_name(_CHECKPOINT_SUFFIX.sub("", path.name) or path.name)
    names = sorted({file.stem for pattern in ("*.index", "*.meta") for file in path.glob(pattern)})
    # The `checkpoint` file names the latest, often by a path on the machine that trained it.
    listing = (path / "checkpoint").read_text("utf-8-sig", "replace") if (path / "checkpoint").is_file() else ""
    latest = re.search(r'^model_checkpoint_path: "(?:.*[/\\])?(.*)"', listing, re.MULTILINE)
    if latest and latest[1] in names:
        return path / latest[1]
    if len(names) != 1:
        raise ModelError(f"{path} holds {len(names)} checkpoints; name one" + (f" of {names}" if names else ""))
    return path / names[0]


def _named_checkpoint(path: Path) -> Checkpoint:
    checkpoint = open_checkpoint(checkpoint_prefix(path))
    if not checkpoint.exists:
        raise OptionError(f"--weights: there is no checkpoint at {path}")
    return checkpoint


def choose_meta_graph(meta_graphs: Sequence[Any], tags: Sequence[str] | None) -> Any:
    if not meta_graphs:
        raise ModelError("the SavedModel holds no graph")
    if tags is None and len(meta_graphs) == 1:
        return meta_graphs[0]
    for meta_graph in meta_graphs:
        if set(meta_graph.meta_info_def.tags) == set(["serve"] if tags is None else tags):
            return meta_graph
    choices = " or ".join(repr(",".join(meta_graph.meta_info_def.tags)) for meta_graph in meta_graphs)
    raise OptionError(f"--tags must be {choices} for this SavedModel")


def choose_signature(definitions: Any, options: LoadOptions) -> Signature:
    # TensorFlow keeps its initialising and training ops under names that start with two underscores.
    names = sorted(name for name in definitions if not name.startswith("__"))
    if (name := options.signature) is not None:
        if name not in names:
            known = suggest(name, names) or f"; it has {names or 'none'}"
            raise OptionError(f"--signature: the model has no signature {name!r}{known}")
        return Signature.of(definitions[name])
    if "serving_default" in names or len(names) == 1:
        return Signature.of(definitions["serving_default" if "serving_default" in names else names[0]])
    if names and not options.outputs:
        raise OptionError(f"the model has several signatures; choose one of {names} with --signature")
    return Signature()
