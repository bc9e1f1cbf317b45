"""The entries that lookup tables have before the graph runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from irc.formats.tensorflow.schema import SCHEMA
from irc.frontends.tensorflow.graph.frames import structure
from irc.frontends.tensorflow.graph.nodes import Graph, Tensor, private_name
from irc.frontends.tensorflow.importing.importer import Importer
from irc.frontends.tensorflow.importing.items import Asset, Item, Missing, Table, Variable
from irc.frontends.tensorflow.resources.restore import SavedVariables
from irc.frontends.tensorflow.resources.table_ops import FILE_IMPORTS, IMPORTS, entries_of
from irc.ir import Array, Gap, ModelError, Module
from irc.runtime.folding import FoldingBuilder


@attrs.frozen
class Startup:
    """What a MetaGraph has its loader run once the variables are restored, and the files that it feeds to that."""

    nodes: Sequence[str] = ()
    assets: Mapping[str, Path] = attrs.Factory(dict)

    @classmethod
    def of(cls, meta_graph: Any, folder: Path) -> Startup:
        collections = meta_graph.collection_def
        # Where each version of TensorFlow names it, the latest first.
        candidates = [
            [info.name for info in meta_graph.signature_def["__saved_model_init_op"].outputs.values()],
            *(collections[key].node_list.value for key in ("saved_model_main_op", "legacy_init_op")),
        ]
        packed = collections["saved_model_assets"].any_list.value
        files = meta_graph.asset_file_def or [SCHEMA["AssetFileDef"].FromString(item.value) for item in packed]
        assets = {Tensor.parse(file.tensor_info.name).node: folder / Path(file.filename).name for file in files}
        return cls([Tensor.parse(name).node for name in next(filter(None, candidates), ())], assets)


@attrs.define(slots=False)
class InitialEntries:
    """A table's entries come from the graph's initialisers, or else from the checkpoint."""

    graph: Graph
    saved: SavedVariables | None
    startup: Startup
    value_of: Callable[[Variable], Array]

    def get(self, table: Table) -> Item:
        # Of a mutable table, an import that the loader does not run is only one of the things that a caller may do.
        if table in self._initialised and (self.startup.nodes or not table.is_mutable):
            return self._initialised[table]
        if self.saved and (arrays := self.saved.get_table(table)):
            return entries_of(table, *arrays)
        remedy = "compile the SavedModel, or a graph that still has the table's initialiser"
        return Missing(ModelError(f"the model holds no entries for the lookup table {table.name!r}; {remedy}"))

    @functools.cached_property
    def _initialised(self) -> Mapping[Variable, Item]:
        """All that the initialisers assign, found by lowering them into a module that is thrown away."""
        nodes, assets = dict(self.graph.nodes), self.startup.assets
        roots = self.startup.nodes or [name for name, node in nodes.items() if node.op in (*IMPORTS, *FILE_IMPORTS)]
        for name in assets.keys() & nodes.keys():
            nodes[name] = nodes[name].forwarding(Tensor(private_name(name)))
        b = FoldingBuilder(Module())

        def load(variable: Variable) -> Item:
            if isinstance(variable, Table):
                return Missing(Gap(variable.node.op, variable.name, "read by another table's initialiser"))
            return b.const(self.value_of(variable))

        importer = Importer(b, self.graph, load)
        files = [
            Asset(ModelError(f"{path} is read as something other than a table"), path=path) for path in assets.values()
        ]
        importer.run(structure(nodes, list(map(private_name, assets)), [], roots), files)
        return importer.state.assigned
