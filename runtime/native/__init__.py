"""The C kernels of `--native`, and the wrappers that check operands before C sees them.

Each wrapper has the signature of a NumPy kernel, its twin, and is that twin where the library cannot run. Packages
copy these modules as they do `irc.runtime.numpy`, so the same rules hold for their imports and names.
"""
