"""The benchmarks compare irc with a peer in one run. Each records ratios, which are printed at the end."""

import json
import os
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.cases import SPEC, case_folder

os.environ.update(ORT_DISABLE_TELEMETRY="1", TF_CPP_MIN_LOG_LEVEL="3")

FIGURES = []


@pytest.fixture(scope="session")
def open_case():
    def read(name):
        folder = case_folder(name)
        spec = json.loads((folder / SPEC).read_text())

        def arrays(file, names):
            with np.load(folder / file) as archive:
                return {key: archive[f"arr_{index}"] for index, key in enumerate(names)}

        feeds, expected = arrays("inputs.npz", spec["inputs"]), arrays("expected.npz", spec["outputs"])

        def check(results):
            for key, want in expected.items():
                np.testing.assert_allclose(results[key], want, spec["rtol"], spec["atol"])

        return SimpleNamespace(model=folder / spec["model"], feeds=feeds, outputs=spec["outputs"], check=check)

    return read


@pytest.fixture
def record(benchmark, request):
    """Keeps named figures with the benchmark's results."""

    def keep(**figures):
        benchmark.extra_info.update(figures)
        FIGURES.append((request.node.name, figures))

    return keep


def pytest_terminal_summary(terminalreporter):
    if FIGURES:
        terminalreporter.section("irc / peer")
    for name, figures in FIGURES:
        terminalreporter.line(f"{name:58}" + "  ".join(f"{key} {value:.3g}" for key, value in figures.items()))
