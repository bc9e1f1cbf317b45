"""The TensorFlow frontend: frozen graphs, SavedModels and checkpoints, all read without TensorFlow."""

from irc.frontends.tensorflow import control, list_ops, ops, table_ops  # noqa: F401  (they register their ops)
from irc.frontends.tensorflow.containers import load_checkpoint, load_graphdef, load_saved_model
from irc.frontends.tensorflow.frontend import supported_ops
from irc.frontends.tensorflow.lowering import LOWERINGS

__all__ = ["LOWERINGS", "load_checkpoint", "load_graphdef", "load_saved_model", "supported_ops"]
