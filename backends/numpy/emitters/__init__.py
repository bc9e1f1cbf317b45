"""Chooses NumPy syntax and tuned kernels. A node that none of these takes calls its reference kernel."""

from irc.backends.numpy.emitters import activations, compressed, control, convolutions, plain, state  # noqa: F401
