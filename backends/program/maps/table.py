"""The table of the emitters in this package."""

from irc.backends.program.table import KernelTable

MAPS = KernelTable()
