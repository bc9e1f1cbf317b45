import pytest

from irc.transforms import base


@pytest.fixture
def scratch_registries():
    """Lets a test define passes, properties and analyses that are gone after it."""
    tables = base.PASSES, base.PROPERTIES, base.ANALYSES
    saved = [dict(table) for table in tables]
    yield
    for table, entries in zip(tables, saved, strict=True):
        table.clear()
        table.update(entries)
