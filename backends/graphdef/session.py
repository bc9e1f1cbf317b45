"""Runs a frozen graph on TensorFlow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from irc.backends.runtime import Session


class GraphSession(Session):
    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str]) -> Mapping[str, Any]:
        def tensor(name: str) -> str:
            return name if ":" in name else f"{name}:0"

        with tf.Graph().as_default():
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(self.path.read_bytes()), name="")
            with tf.compat.v1.Session(config=_plain_config()) as session:
                results = session.run(list(map(tensor, outputs)), {tensor(name): data for name, data in feeds.items()})
        return dict(zip(outputs, results, strict=True))


def _plain_config() -> Any:
    """The graph runs as it was written."""
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config
