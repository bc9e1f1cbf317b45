"""The builder that the NumPy emitters work on, and their table.

NumPy checks sizes and tracks strides itself. So here a view is mostly the whole of a buffer, and a buffer has a shape
only if that follows from the shapes of the inputs.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence

import numpy as np

from irc.backends.numpy.expansion import run_time_recipe
from irc.backends.program.builder import ProgramBuilder, Weights
from irc.backends.program.names import name_hint
from irc.backends.program.steps import Alloc, Call, KernelSpec, Parameter, Program, Step
from irc.backends.program.table import KernelTable
from irc.backends.program.views import Buffer, View
from irc.ir import Dim, Module, Node, Op, TensorType, Trait, Type, Value, dims
from irc.ir.types import Shape
from irc.runtime.registry import Kernel, find_kernel

EMITTERS = KernelTable()


@functools.cache
def spec_of(function: Kernel, strided_out: bool = False) -> KernelSpec:
    """A kernel without an `out` parameter is taken to return views. So an unknown one costs memory, but is safe."""
    takes_out = isinstance(function, np.ufunc) or function is np.dot or "out" in inspect.signature(function).parameters
    return KernelSpec(function.__name__, None, function, not takes_out, strided_out and takes_out)


class NumpyBuilder(ProgramBuilder):
    table = EMITTERS

    def __init__(self, weights: Weights | None = None, *, reassociate: bool = False) -> None:
        super().__init__(weights, reassociate=reassociate)
        self._types: dict[Buffer, Type] = {}
        self._movable: set[Buffer] = set()

    def build(self, module: Module) -> Program:
        inputs = [self.declare_input(value, name) for name, value in module.inputs.items()]
        self.lower(list(module.body))
        return Program(inputs, self.steps, [self[value] for value in module.body.results])

    def add(self, step: Step) -> None:
        """Of a node's steps only one has its comment, which `--profile` goes by."""
        if isinstance(step, Call):
            step.inputs = tuple(map(self._expanded, step.inputs))
            step.parameters = {name: self._expanded(value) for name, value in step.parameters.items()}
        self.steps.append(step)

    def _expanded(self, argument: Parameter) -> Parameter:
        recipe = run_time_recipe(argument)
        if recipe is None:
            return argument
        # Without a shape it gets no slot, and is deleted after its last use.
        result = self.buffer("result", argument.dtype, None, argument.buffer.name).whole
        spec = KernelSpec(recipe.function.__name__, function=recipe.function, returns_views=True)
        self.add(Call(spec, recipe.arguments, (result,), dict(recipe.keywords)))
        return result

    def name_last_step(self) -> None:
        self.steps[-1].comment = self.comment

    def known_shape(self, type_: Type) -> Shape | None:
        """The shape, if it can be computed from the inputs' sizes before the run, with no risk of dividing by zero."""
        sizes = [self.size(size) for size in type_.shape] if isinstance(type_, TensorType) else [None]
        known = tuple(size for size in sizes if size is not None and _has_fixed_divisors(size))
        return known if len(known) == len(sizes) else None

    def variable(self, type_: Type, hint: str) -> View:
        """A buffer for whatever a call returns."""
        buffer = self.buffer("result", type_.dtype, self.known_shape(type_), hint)
        self._types[buffer] = type_
        return buffer.whole

    def call(
        self,
        kernel: Kernel | KernelSpec,
        *inputs: Parameter,
        type_: Type,
        name: str,
        keywords: dict[str, Parameter] | None = None,
        elementwise: bool = False,
        strided_out: bool = False,
    ) -> View:
        """Add a call with one result. An `elementwise` kernel may write over an input, and has a `strided_out` too."""
        spec = kernel if isinstance(kernel, KernelSpec) else spec_of(kernel, strided_out or elementwise)
        takes_out, shape = bool(spec.function) and not spec.returns_views, self.known_shape(type_)
        # NumPy makes scalars faster than it fills arrays of no axes.
        out = self.buffer("temp", type_.dtype, shape, name).whole if takes_out and shape else self.variable(type_, name)
        if out.buffer.kind == "temp":
            self.add(Alloc(out.buffer))
            self._types[out.buffer] = type_
            self._movable.update([out.buffer] if spec.strided_out else [])
        alike = (x.buffer for x in inputs if isinstance(x, View) and self._types.get(x.buffer) == type_)
        may_overwrite = tuple(alike) if elementwise and takes_out and type_.shape else ()
        self.add(Call(spec, inputs, (out,), keywords or {}, may_overwrite))
        return out

    def compute(
        self,
        value: Value,
        kernel: Kernel | KernelSpec,
        *inputs: Parameter,
        keywords: dict[str, Parameter] | None = None,
        elementwise: bool = False,
        strided_out: bool = False,
    ) -> View:
        """Add a call whose result has the type and name of `value`."""
        out = self.call(
            kernel,
            *inputs,
            type_=value.type,
            name=name_hint(value),
            keywords=keywords,
            elementwise=elementwise,
            strided_out=strided_out,
        )
        self.name_last_step()
        return out

    def can_move(self, value: Value, reader: Node[Op]) -> bool:
        """Whether the value, which only this node reads, could be computed right where the node would copy it."""
        is_near = value.node is not None and value.node.block is reader.block and len(value.uses) == 1
        return is_near and self[value].buffer in self._movable

    def fall_back(self, node: Node[Op]) -> Sequence[View]:
        function, operands = find_kernel(node.op), [self[value] for value in node.operands]
        assert function  # the backend refuses ops without one
        if len(node.results) == 1:
            is_elementwise = Trait.ELEMENTWISE in node.op.traits
            return [
                self.compute(
                    node.result, function, *operands, keywords=node.op.attributes(), elementwise=is_elementwise
                )
            ]
        results = tuple(self.variable(value.type, name_hint(value)) for value in node.results)
        spec = KernelSpec(function.__name__, function=function, returns_views=True)
        self.add(Call(spec, tuple(operands), results, node.op.attributes(), comment=self.comment))
        return results


def _has_fixed_divisors(size: Dim) -> bool:
    atoms = (atom for monomial, _ in size.terms for atom in monomial) if isinstance(size, dims.Expr) else ()
    return all(
        all(map(_has_fixed_divisors, atom.arguments))
        and (atom.name not in ("floordiv", "mod") or not atom.arguments or isinstance(atom.arguments[1], int))
        for atom in atoms
    )
