"""What the child process is asked to do. It finds frontends and backends by name, among the plugins if need be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from irc.backends.base import find_backend, target_names
from irc.backends.runtime import Session
from irc.frontends.base import find_frontend, format_names
from irc.frontends.oracle import Feeds, Probe, Source
from irc.ir import Module
from irc.plugins import load_plugins


def run_source(plugins: Sequence[str], source: Source, feeds: Feeds, probes: Sequence[Probe]) -> dict[Probe, Any]:
    if source.format not in format_names():
        load_plugins(plugins)
    oracle = find_frontend(source.format).oracle
    assert oracle
    return oracle.ask(source, feeds, probes)


def _open(plugins: Sequence[str], target: str, path: Path) -> Session:
    if target not in target_names():
        load_plugins(plugins)
    runtime = find_backend(target).runtime
    assert runtime
    return runtime.open(path)


def run_compiled(
    plugins: Sequence[str], target: str, path: Path, feeds: Feeds, outputs: Sequence[str]
) -> Mapping[str, Any]:
    return dict(_open(plugins, target, path).run(feeds, outputs))


def signature(plugins: Sequence[str], target: str, path: Path) -> Module:
    return _open(plugins, target, path).signature()
