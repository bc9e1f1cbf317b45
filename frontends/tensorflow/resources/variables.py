"""The values that variables have before the graph runs."""

from __future__ import annotations

import math
import warnings

import numpy as np

from irc.formats.tensorflow.values import MAX_EXPANDED_ELEMENTS
from irc.frontends.tensorflow.graph.frames import structure
from irc.frontends.tensorflow.graph.nodes import Graph
from irc.frontends.tensorflow.importing.importer import Importer
from irc.frontends.tensorflow.importing.items import Missing, Variable
from irc.frontends.tensorflow.resources.restore import SavedVariables
from irc.frontends.tensorflow.resources.tables import InitialEntries, Startup
from irc.frontends.tensorflow.resources.variable_ops import ASSIGNMENTS
from irc.ir import Array, ModelError, Module, TensorType, Trait, Value
from irc.ir.errors import CompileWarning
from irc.runtime.folding import FoldingBuilder, known_array
from irc.runtime.interpreter import run


class InitialValues:
    """A variable's value comes from the checkpoint, or else from its initialiser if that is a constant."""

    def __init__(self, graph: Graph, saved: SavedVariables | None, startup: Startup) -> None:
        self._graph, self._saved = graph, saved
        self.tables = InitialEntries(graph, saved, startup, self.get)
        self._from_initialisers: set[Variable] = set()
        self._initialisers = {
            node.inputs[0].node: node.inputs[1]
            for node in graph.nodes.values()
            if node.op in ASSIGNMENTS and len(node.inputs) == 2 and node.name == f"{node.inputs[0].node}/Assign"
        }

    def get(self, variable: Variable) -> Array:
        array = self._saved.get(variable) if self._saved else None
        if array is None:
            array = self._evaluate_initialiser(variable)
            self._from_initialisers.add(variable)
        dtype, shape = variable.node.dtype("dtype"), variable.node.shape("shape") or array.shape
        fits = len(shape) == array.ndim and all(
            want in (None, got) for want, got in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype.numpy or not fits:
            saved, declared = f"{array.dtype}{list(array.shape)}", TensorType(dtype, shape)
            raise ModelError(f"the variable {variable.name!r} is {declared}, but its saved value is {saved}")
        return array

    def _evaluate_initialiser(self, variable: Variable) -> Array:
        if (tensor := self._initialisers.get(variable.node.name)) is not None:
            module = Module()
            importer = Importer(FoldingBuilder(module), self._graph, lambda _: Missing())
            (value,) = importer.run(structure(self._graph.nodes, (), [tensor]))
            if isinstance(value, Value) and (array := known_array(value)) is not None:
                return array
            if isinstance(value, Value) and _is_quick_and_fixed(module):
                module.add_output("value", value)
                return np.asarray(run(module, {})["value"])
        raise ModelError(
            f"the variable {variable.name!r} has no saved value; "
            "give a checkpoint with --weights, or compile the frozen graph or the SavedModel"
        )

    def warn_of_untrained(self, constants: set[Variable]) -> None:
        """A variable that the graph only reads was probably meant to be trained."""
        if names := sorted(variable.name for variable in constants & self._from_initialisers):
            count = f"{len(names)} variables, such as {names[0]!r}, have" if names[1:] else f"{names[0]!r} has"
            message = f"{count} no saved value, only the initial one; give a checkpoint with --weights"
            warnings.warn(message, CompileWarning, stacklevel=1)


def _is_quick_and_fixed(module: Module) -> bool:
    shapes = [result.static_shape for node in module.walk() for result in node.results]
    is_small = all(shape is not None and math.prod(shape) <= MAX_EXPANDED_ELEMENTS for shape in shapes)
    return is_small and not any(node.regions or Trait.EFFECT in node.op.traits for node in module.walk())
