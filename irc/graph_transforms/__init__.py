"""The work behind `irc transform-graph`: the transforms of TensorFlow's Graph Transform Tool, on irc's passes."""

from irc.graph_transforms.driver import transform_graph

__all__ = ["transform_graph"]
