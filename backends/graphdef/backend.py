"""What a frozen TensorFlow graph can express."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

import irc.backends.graphdef.ops  # noqa: F401  (registers the emitters)
from irc.backends.base import Backend, Written, define_backend
from irc.backends.graphdef import depthwise, lists
from irc.backends.graphdef.file import LARGEST_FILE, MARK, save
from irc.backends.graphdef.graph import EMITTERS
from irc.backends.runtime import Runtime
from irc.ir import Gap, Module, Node, Op, SequenceType, ops
from irc.transforms import Rule
from irc.transforms.decompositions import many_axes
from irc.transforms.decompositions.suppression import suppress_separately


@define_backend("graphdef")
class FrozenGraph(Backend):
    """A frozen GraphDef, in execution order, that TensorFlow's CPU kernels run."""

    suffix = ".pb"
    mark = MARK
    layout = "channels_last"
    runtime = Runtime("TensorFlow", "irc.backends.graphdef.session:GraphSession", extra="tensorflow")
    max_bytes = LARGEST_FILE
    decompositions = (
        Rule((Op,), EMITTERS.widen),
        *depthwise.RULES,
        *lists.RULES,
        Rule((ops.NonMaxSuppression,), suppress_separately),
        Rule((ops.Expand,), many_axes.above_rank(5, many_axes.expand)),
        Rule((ops.Pad,), many_axes.above_rank(6, many_axes.pad)),
        Rule((ops.Transpose,), many_axes.above_rank(8, many_axes.transpose)),
    )

    def refusal(self, node: Node[Op]) -> str | None:
        return EMITTERS.refusal(node)

    def gaps(self, module: Module) -> list[Gap]:
        ports = module.inputs | module.outputs
        lists = [name for name, value in ports.items() if isinstance(value.type, SequenceType)]
        return [*super().gaps(module), *(Gap("sequence", name, "it cannot be fed or fetched") for name in lists)]

    def written_ops(self) -> Collection[type[Op]]:
        return list(EMITTERS)

    def usage(self, out: Path, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        return f"tf.import_graph_def(tf.compat.v1.GraphDef.FromString(open({str(out)!r}, 'rb').read()), name='')"

    def write(self, module: Module, path: Path) -> Written:
        return save(module, path)
