"""How long the property tests search. `IRC_PROPERTIES=long pytest tests/properties` searches at length."""

import os

from hypothesis import HealthCheck, Phase, settings

_LONG = os.environ.get("IRC_PROPERTIES") == "long"


def examples(count):
    """The same `count` examples on every run, or in the long profile 25 times as many fresh ones."""
    return settings(
        max_examples=count * 25 if _LONG else count,
        derandomize=not _LONG,
        phases=[Phase.generate, Phase.shrink] if _LONG else [Phase.generate],  # shrinking takes minutes
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        print_blob=_LONG,
        suppress_health_check=list(HealthCheck),
    )
