"""Gives a traced graph the variables, tables and tensors that it reads from outside."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from irc.frontends.tensorflow.importing.items import Variable
from irc.frontends.tensorflow.resources.restore import SavedVariables
from irc.ir import Array


class Captures(SavedVariables):
    """A trace has a placeholder for each. Variables are read from here as from a checkpoint, so no file limits them."""

    def __init__(self, graph: Any) -> None:
        self.graph_def = graph.as_graph_def()
        self.tensors: dict[str, Array] = {}
        """The values of the placeholders that remain."""
        self._variables: dict[str, Any] = {}
        variables = {id(variable.handle): variable for variable in graph.variables}
        nodes = {node.name: node for node in self.graph_def.node}
        for outer, inner in graph.captures:
            node = nodes[inner.op.name]
            if id(outer) in variables:
                self._declare_variable(node, variables[id(outer)])
            elif outer.dtype == tf.resource:
                self._declare_table(node, outer)
            elif node.op == "Placeholder":
                self.tensors[node.name] = outer.numpy()

    def get(self, variable: Variable) -> Array:
        return np.asarray(self._variables[variable.name].numpy())

    def _declare_variable(self, node: Any, variable: Any) -> None:
        self._variables[node.name] = variable
        node.op = "VarHandleOp"
        node.attr["dtype"].type = variable.dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())

    def _declare_table(self, node: Any, handle: Any) -> None:
        """Only IntegerLookup has one, and it maps int64 to int64."""
        node.op = "HashTableV2"
        node.ClearField("attr")
        node.attr["key_dtype"].type = node.attr["value_dtype"].type = tf.int64.as_datatype_enum
        filling = self.graph_def.node.add(name=f"{node.name}/fill", op="LookupTableImportV2", input=[node.name])
        columns = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=tf.int64, Tvalues=tf.int64)
        for role, column in zip(("keys", "values"), columns, strict=True):
            constant = self.graph_def.node.add(name=f"{node.name}/{role}", op="Const")
            constant.attr["dtype"].type = tf.int64.as_datatype_enum
            constant.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(column.numpy()))
            filling.input.append(constant.name)
