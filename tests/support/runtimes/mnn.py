"""Runs written models on MNN, in a child process, since a bad file can crash it."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
from flatbuffers.number_types import Int32Flags
from flatbuffers.table import Table

from irc.formats import mnn
from irc.runtime import run


@functools.cache
def _child():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _forward(path, feeds, outputs):
    import MNN  # noqa: PLC0415  (only the child loads it; MNN.tools must never be imported)

    expr = MNN.expr
    module = MNN.nn.load_module_from_file(path, list(feeds), outputs)
    arrays = [np.array(x, "f4" if x.dtype.kind == "f" else "i4", order="C") for x in feeds.values()]
    values = [expr.const(x, list(x.shape), expr.NCHW, expr.float if x.dtype.kind == "f" else expr.int) for x in arrays]
    return [np.array(y.read() if y.size else []).reshape(y.shape) for y in module.forward(values)]


def load(report):
    """A function from feeds to the list of outputs."""

    def forward(feeds):
        try:
            return _child().submit(_forward, str(report.out), feeds, [port.name for port in report.outputs]).result()
        except BrokenProcessPool:
            _child.cache_clear()
            raise

    return forward


def check(case, outputs, feeds):
    """Assert that the outputs are the interpreter's, as far as 32 bits and MNN's approximate kernels allow."""
    for got, want in zip(outputs, run(case.module(), feeds).values(), strict=True):
        assert got.shape == want.shape
        if want.dtype.kind == "f":
            tolerance = 1e-2 if want.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, want)


def operators(path):
    """The types of the main graph's ops, in order, without inputs and constants."""
    data = path.read_bytes()
    net = Table(data, int.from_bytes(data[:4], "little"))
    oplists, names = net.Offset(4 + 2 * 3), {code: name for name, code in mnn.OP_TYPES.items()}
    ops = [Table(data, net.Indirect(net.Vector(oplists) + 4 * index)) for index in range(net.VectorLen(oplists))]
    types = [names[op.GetSlot(4 + 2 * 5, 0, Int32Flags)] for op in ops]
    return [name for name in types if name not in ("Input", "Const")]
