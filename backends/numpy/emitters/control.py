"""Branches and loops. Their results are variables, which the regions bind without copying."""

from __future__ import annotations

from collections.abc import Sequence

from irc.backends.numpy import forms
from irc.backends.numpy.builder import EMITTERS, NumpyBuilder
from irc.backends.program.maps.indexing import accumulates, is_accumulator
from irc.backends.program.names import name_hint
from irc.backends.program.scalars import Element
from irc.backends.program.steps import Branch, Call, Loop
from irc.backends.program.views import View
from irc.ir import Block, Node, Op, ops
from irc.runtime.reference import indexing


def _assign(p: NumpyBuilder, targets: Sequence[View], sources: Sequence[View]) -> None:
    pairs = [(target, source) for target, source in zip(targets, sources, strict=True) if target != source]
    if pairs:
        p.add(Call(forms.ASSIGN, tuple(source for _, source in pairs), tuple(target for target, _ in pairs)))


def _results_of(p: NumpyBuilder, region: Block, arguments: Sequence[View] = ()) -> list[View]:
    for value, view in zip(region.arguments, arguments, strict=True):
        p.bind(value, view)
    p.lower(list(region))
    return [p[value] for value in region.results]


@EMITTERS.register(ops.If)
def branch(p: NumpyBuilder, node: Node[Op]) -> list[View]:
    results, bodies = [p.variable(value.type, name_hint(value)) for value in node.results], []
    for region in node.regions:
        with p.nested() as steps:
            _assign(p, results, _results_of(p, region))
        bodies.append(steps)
    p.add(Branch(Element(p[node.operands[0]]), *bodies, comment=p.comment))
    return results


@EMITTERS.register(ops.While)
def loop(p: NumpyBuilder, node: Node[Op]) -> list[View]:
    test, body = node.regions
    state = [p.variable(value.type, name_hint(value)) for value in node.results]
    initial = [
        p.compute(value, forms.COPY, p[value]) if is_accumulator(argument, node) else p[value]
        for value, argument in zip(node.operands, body.arguments, strict=True)
    ]
    _assign(p, state, initial)
    with p.nested() as test_steps:
        (condition,) = _results_of(p, test, state)
    with p.nested() as body_steps:
        _assign(p, state, _results_of(p, body, state))
    p.add(Loop(test_steps, Element(condition), body_steps, comment=p.comment))
    return state


@EMITTERS.register(ops.ScatterND, when=accumulates)
def accumulate(p: NumpyBuilder, node: Node[ops.ScatterND]) -> View:
    operands = [p[operand] for operand in node.operands]
    return p.compute(node.result, indexing.scatter_nd_in_place, *operands, keywords=node.op.attributes())
