"""Keras's own loader, in safe mode."""

from __future__ import annotations

import importlib
import importlib.util
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from irc.frontends.keras.archive import open_archive
from irc.frontends.keras.cut import STATE_MARK
from irc.frontends.keras.releases import departure
from irc.frontends.oracle import Feeds, Probe, Source
from irc.ir.errors import UnavailableError
from irc.ir.state import NEXT


def run(source: Source, feeds: Feeds, probes: Sequence[Probe]) -> dict[Probe, Any]:
    keras, model = _load(source.path)
    tensors = {f"{model.layers[0].name}_input": model.inputs[0]} | _tensors(model)
    states = {
        f"{layer.name}{STATE_MARK}{index}": state
        for layer in model._flatten_layers()
        if isinstance(layer, keras.layers.RNN) and layer.stateful
        for index, state in enumerate(layer.states)
    }
    given = {name: array for name, array in feeds.items() if name not in states}
    given |= {
        name: source.frozen(name, tensors[name].dtype, tuple(tensors[name].shape)) for name in source.options.freeze
    }
    for name in states.keys() & feeds.keys():
        states[name].assign(feeds[name])

    wanted = [probe for probe in probes if probe.tensor in tensors]
    part = keras.Model([tensors[name] for name in given], [tensors[probe.tensor] for probe in wanted])
    results = part(list(given.values()), training=False)
    found = dict(zip(wanted, results if isinstance(results, list) else [results], strict=True))
    found |= {probe: states[name] for probe in probes if (name := probe.tensor.removesuffix(NEXT)) in states}
    return {probe: np.asarray(result) for probe, result in found.items()}


def _load(path: Path) -> tuple[Any, Any]:
    archive = open_archive(path)
    archive.file.close()
    description = json.dumps(archive.description)
    if '"Lambda"' in description or '"__lambda__"' in description:
        raise UnavailableError("to load this model, Keras would run the code that its Lambda layers store")
    if reason := departure(archive):
        raise UnavailableError(f"no Keras of today computes what this model did: {reason}")
    # The other major version would load many such files too, and compute something else.
    package = "tf_keras" if archive.release < (3,) else "keras"
    if package == "tf_keras" and importlib.util.find_spec(package) is None:
        remedy = 'run `pip install ".[tensorflow]"` in a checkout of irc'
        raise UnavailableError(f"only tf-keras can check a file of Keras 2, and it is not installed; {remedy}")
    keras = importlib.import_module(package)
    with tempfile.TemporaryDirectory() as folder:
        # Keras tells the container by its extension.
        copy = shutil.copy(path, Path(folder, "model.keras" if archive.is_zip else "model.h5"))
        return keras, keras.models.load_model(copy, compile=False, safe_mode=True)


def _tensors(model: Any) -> dict[str, Any]:
    """The results of the layers by irc's names for them, in which the model's outputs come first."""
    levels = getattr(model, "_functional", model)._nodes_by_depth
    nodes = [node for depth in sorted(levels) for node in levels[depth]]
    results = []
    for node in reversed(nodes):
        results += node.outputs if isinstance(node.outputs, list) else [node.outputs]
    by_layer: dict[str, dict[int, Any]] = {}
    for tensor in (*model.outputs, *results):
        by_layer.setdefault(tensor._keras_history[0].name, {})[id(tensor)] = tensor
    return {
        f"{layer}:{number}" if number else layer: tensor
        for layer, tensors in by_layer.items()
        for number, tensor in enumerate(tensors.values())
    }
