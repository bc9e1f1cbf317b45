"""The TensorFlow frontend: frozen graphs, SavedModels and checkpoints, all read without TensorFlow."""

from irc.frontends.tensorflow import control, list_ops, ops, table_ops  # noqa: F401  (they register their ops)
from irc.frontends.tensorflow.containers import load_checkpoint, load_graphdef, load_saved_model
from irc.frontends.tensorflow.importer import CONTROL_OPS, GRAPH_OPS
from irc.frontends.tensorflow.lowering import LOWERINGS

__all__ = ["load_checkpoint", "load_graphdef", "load_saved_model", "supported_ops"]


def supported_ops() -> set[str]:
    """The names of all TensorFlow ops that irc lowers, those of plugins included."""
    return {*LOWERINGS, *GRAPH_OPS, *CONTROL_OPS}
