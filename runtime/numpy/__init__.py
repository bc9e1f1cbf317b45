"""Tuned float32 kernels, and the tapes, threads, arena and executor of generated NumPy packages.

The NumPy backend chooses these kernels where they fit. They follow the rules of `irc.runtime.reference`, with
one exception to filling `out` as it is, which `order.py` describes.
"""
