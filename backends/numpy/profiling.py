"""Times each statement of a generated package, whose comments name the source nodes."""

from __future__ import annotations

import ast
import collections
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from irc.backends.runtime import Timed

# Several runs steady the figures, and the budget spares a slow model most of them.
_RUNS, _BUDGET_SECONDS = 5, 2.0


def profile(package: ModuleType, feeds: Mapping[str, Any]) -> dict[Timed, float]:
    """The least seconds of each statement over a few runs, after the one that sets up weights and buffers."""
    statements = {
        (str(file), line): statement
        for file in Path(str(package.__file__)).parent.glob("graph*.py")
        for line, statement in _statements(file)
    }
    package.run(feeds)
    runs: list[dict[Timed, float]] = []
    while len(runs) < _RUNS and sum(sum(run.values()) for run in runs) < _BUDGET_SECONDS:
        runs.append(_timed_run(package, feeds, statements))
    return {statement: min(run.get(statement, seconds) for run in runs) for statement, seconds in runs[0].items()}


def _statements(file: Path) -> Iterator[tuple[int, Timed]]:
    text = file.read_text("utf-8")
    # A node may take several statements, of which only the first has the comment.
    comments = [""]
    for line in map(str.strip, text.split("\n")):
        comments.append(line[2:] if line.startswith("# ") else "" if line.startswith("def ") else comments[-1])
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Assign | ast.Expr):
            function = node.value.func if isinstance(node.value, ast.Call) else None
            kernel = function.attr if isinstance(function, ast.Attribute) else "index"
            result = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else ""
            statement = Timed(kernel, comments[node.lineno] or result, f"{file.name}:{node.lineno}")
            yield from ((line, statement) for line in range(node.lineno, (node.end_lineno or node.lineno) + 1))


def _timed_run(
    package: ModuleType, feeds: Mapping[str, Any], statements: Mapping[tuple[str, int], Timed]
) -> dict[Timed, float]:
    files = {file for file, _ in statements}
    seconds: dict[Timed, float] = collections.defaultdict(float)
    current, since = None, 0.0

    def on_line(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal current, since
        if current:
            seconds[current] += time.perf_counter() - since
        current = statements.get((frame.f_code.co_filename, frame.f_lineno)) if event == "line" else None
        since = time.perf_counter()
        return on_line

    outer = sys.gettrace()
    sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename in files else None)
    try:
        package.run(feeds)
    finally:
        sys.settrace(outer)
    return seconds
