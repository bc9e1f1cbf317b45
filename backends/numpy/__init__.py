"""The `numpy` target: a Python package that needs only NumPy.

The graph is lowered to a program of kernel calls (`builder`, `emitters`), which is printed (`printer`) into a
package (`package`) with the kernels that it calls (`bundle`).
"""

from irc.backends.numpy.backend import NumpyBackend

__all__ = ["NumpyBackend"]
