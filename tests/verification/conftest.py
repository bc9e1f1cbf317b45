import contextlib
import functools

import pytest

from irc.verification import trial
from irc.verification.child import Child


@pytest.fixture(scope="package")
def children():
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda title, extra: stack.enter_context(Child(title, extra)))


@pytest.fixture
def shared_children(children, monkeypatch):
    """Each framework is imported once for all tests. A child stays in its first folder, so paths must be absolute."""
    monkeypatch.setattr(trial, "Child", lambda *named: contextlib.nullcontext(children(*named)))
