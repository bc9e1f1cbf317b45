"""The work behind `irc transform-graph`: the transforms of TensorFlow's Graph Transform Tool, on irc's passes."""

from irc.tf_graph_tool.driver import transform_graph

__all__ = ["transform_graph"]
