"""The `numpy` target: a Python package that needs only NumPy.

The graph is lowered to a schedule of kernel calls (`scheduler`, and the lowerings beside it), its results are
given reused buffers (`memory`), and the schedule is printed (`printer`) into a package (`package`) with the
kernels that it calls (`bundle`).
"""

from irc.backends.numpy.backend import NumpyBackend

__all__ = ["NumpyBackend"]
