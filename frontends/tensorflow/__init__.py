"""The TensorFlow frontend: frozen graphs, SavedModels and checkpoints, all read without TensorFlow."""

from irc.frontends.tensorflow import ops  # noqa: F401  (registers its ops)
from irc.frontends.tensorflow.containers import load_checkpoint, load_graphdef, load_saved_model
from irc.frontends.tensorflow.frontend import supported_ops
from irc.frontends.tensorflow.importing import control  # noqa: F401  (registers its ops)
from irc.frontends.tensorflow.lowering import LOWERINGS
from irc.frontends.tensorflow.resources import list_ops, table_ops  # noqa: F401  (they register their ops)

__all__ = ["LOWERINGS", "load_checkpoint", "load_graphdef", "load_saved_model", "supported_ops"]
