"""The checks that every backend makes with `op_cases`."""

from pathlib import Path

import numpy as np
import pytest

import irc
from irc.api import build_pipeline
from irc.backends.base import find_backend
from irc.ir import UnsupportedError
from irc.runtime import run
from tests.support.cases.case_builder import op, weights
from tests.support.cases.edge_cases import EDGE_CASES
from tests.support.cases.op_cases import CASES


def parameters(every=1):
    """All cases. Only the first with its ops, and one in `every` of the others, are not marked slow."""
    seen = set()
    for index, case in enumerate(CASES):
        is_quick = case.op_names not in seen or index % every == 0
        seen.add(case.op_names)
        yield pytest.param(case, id=case.name, marks=() if is_quick else pytest.mark.slow)


def refused_names(file):
    """The cases that a target must refuse. The file names each in full, so that a new refusal cannot go unnoticed."""
    names = frozenset((Path(__file__).parents[1] / "backends" / file).read_text("utf-8").splitlines())
    unknown = names - {case.name for case in (*CASES, *EDGE_CASES)}
    assert not unknown, f"{file} names no case in {sorted(unknown)}"
    return names


def check_case(case, target, load, out, refused, level=0, **options):
    """The case is refused if `refused` holds its name, and else runs as on the interpreter."""
    if case.name in refused:
        with pytest.raises(UnsupportedError):
            irc.compile(case.module(), target, out, level=level, **options)
        return
    compiled = load(irc.compile(case.module(), target, out, level=level, **options))
    for seed in (0, 1):
        feeds = case.feeds(seed)
        case.check(compiled(feeds), feeds)


def never_written(legal_ops, target, refused, **options):
    """The names of those of the ops that no case which runs still holds once it is legal."""
    missing, steps = set(legal_ops), build_pipeline(find_backend(target, level=0, **options), 0)
    for case in CASES:
        if case.name not in refused and case.op_names & {kind.name for kind in missing}:
            missing -= {type(node.op) for node in irc.optimize(case.module(), passes=steps).walk()}
    return sorted(kind.name for kind in missing)


def check_compression(target, load, folder, compress):
    """The file shrinks as the weights do, and the values stay close."""
    filters = weights(3, 3, 32, 64) / 20
    case = op("conv strides=[1, 1]", "float32[n, 4, 4, 32]", filters, weights(64))
    report = irc.compile(case.module(), target, folder / "small", compress=compress)
    assert report.out.stat().st_size < filters.nbytes * {"float16": 0.55, "int8": 0.3}[compress]
    feeds = case.feeds()
    np.testing.assert_allclose(load(report)(feeds)[0], run(case.module(), feeds)["y0"], atol=0.01)
