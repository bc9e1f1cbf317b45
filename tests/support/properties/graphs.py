"""Random typed graphs, each with inputs and the values that the interpreter gives for them."""

import math

import attrs
import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from irc.ir import Builder, DType, ExecutionError, InferenceError, Module, TensorType, dims
from irc.runtime import run
from tests.support.properties.idioms import IDIOMS
from tests.support.properties.steps import STEPS

MAX_ELEMENTS = 3000
# Rounding errors grow with the largest number on the way, so graphs that blow up prove little.
MAX_MAGNITUDE = 200


class Recorder(Builder):
    """Remembers its nodes, so that a step which turns out not to fit can be taken back."""

    def __init__(self, module):
        super().__init__(module)
        self.created = []

    def insert(self, node):
        self.created.append(node)
        return super().insert(node)


@attrs.define
class Grower:
    """What a step uses to extend a graph: the builder, the values in scope, and Hypothesis's choices."""

    b: Recorder
    number: object
    """Draws an integer from `low` to `high`."""
    rng: np.random.Generator
    sizes: dict
    pool: list = attrs.Factory(list)
    depth: int = 0

    def choice(self, *options):
        return options[self.number(0, len(options) - 1)]

    def flag(self):
        return self.number(0, 1) == 1

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self.number(0, last)) for last in reversed(range(len(left)))]

    def axis(self, x):
        self.need(x.rank)
        return self.number(0, x.rank - 1)

    def axes(self, x):
        return tuple(sorted({self.axis(x), self.axis(x)}))

    def weights(self, *shape):
        self.need(all(isinstance(size, int) for size in shape))
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def parameter(self, x):
        """A constant that broadcasts to `x`: a scalar, a vector along one axis, or a neutral number."""
        if x.rank and self.flag() and isinstance(size := x.shape[axis := self.axis(x)], int):
            return self.weights(size, *[1] * (x.rank - 1 - axis))
        return np.float32(self.choice(0.5, 1, 0, -1, 2, 3))

    def partner(self, fits):
        """An earlier value that `fits`, so that values come to be shared."""
        candidates = [value for value in reversed(self.pool) if fits(value)]
        self.need(candidates)
        return self.choice(*candidates)

    def concrete(self, size):
        return dims.substitute(size, self.sizes)

    def need(self, condition):
        if not condition:
            raise InferenceError("the step does not apply")

    def grow(self, count):
        """Try `count` steps, mostly on the latest value, and return the last result."""
        for _ in range(count):
            step = self.choice(*STEPS, *IDIOMS)
            x = self.pool[-1] if self.number(0, 3) < 3 else self.choice(*self.pool)
            nodes, values = len(self.b.created), len(self.pool)
            try:
                result = step(self, x)
                shape = [self.concrete(size) for size in result.shape]
                self.need(all(isinstance(size, int) and size > 0 for size in shape) and result.rank <= 5)
                self.need(math.prod(shape) <= MAX_ELEMENTS)
            except InferenceError:
                del self.pool[values:]
                for node in reversed(self.b.created[nodes:]):
                    if node.block:
                        node.erase()
            else:
                self.pool.append(result)
        return self.pool[-1]

    def region(self, *arguments):
        """A few steps in a nested scope, which may read this one."""
        self.need(self.depth < 2)
        inner = attrs.evolve(self, pool=[*self.pool, *arguments], depth=self.depth + 1)
        inner.grow(self.number(0, 4))
        return inner


@attrs.frozen(repr=False)
class Example:
    module: Module
    inputs: dict
    expected: dict
    magnitude: float

    def __repr__(self):
        return f"\n{self.module}\nwith shapes { ({name: x.shape for name, x in self.inputs.items()}) }"

    def resized(self, **sizes):
        """The same graph on inputs of other sizes, or None if it cannot run on them."""
        inputs = {
            name: np.resize(self.inputs[name], [dims.substitute(size, sizes) for size in value.shape])
            for name, value in self.module.inputs.items()
        }
        try:
            example = _evaluated(self.module, inputs)
        except ExecutionError:
            return None
        return example if example.magnitude < MAX_MAGNITUDE else None

    def check(self, outputs):
        assert list(outputs) == list(self.expected)
        for name, expected in self.expected.items():
            np.testing.assert_allclose(outputs[name], expected, 0, 2e-5 * self.magnitude, err_msg=name, strict=True)


def _example(number):
    module = Module()
    sizes = {"n": number(1, 3), "m": number(1, 6)}
    g = Grower(Recorder(module), number, np.random.default_rng(number(0, 99)), sizes)
    inputs = {"flag": np.array(g.flag()), "count": np.array(g.number(0, 3))}
    module.add_input("flag", TensorType(DType.BOOL, ()))
    module.add_input("count", TensorType(DType.INT64, ()))
    for name in "xy"[: g.number(1, 2)]:
        shape = [g.choice(4, 2, 3, 1, *map(dims.symbol, sizes)) for _ in range(g.choice(4, 3, 4, 2, 1))]
        g.pool.append(module.add_input(name, TensorType(DType.FLOAT32, shape)))
        inputs[name] = g.rng.standard_normal([g.concrete(size) for size in shape], np.float32)
    module.add_output("last", g.grow(g.number(3, 16)))
    for index in range(g.number(0, 2)):
        module.add_output(f"other{index}", g.choice(*g.pool))
    return _evaluated(module, inputs)


def _evaluated(module, inputs):
    peaks = [1.0]

    def measure(node, results):
        peaks.extend(abs(x).max(initial=0) for x in results if isinstance(x, np.ndarray) and x.dtype.kind == "f")

    expected = run(module, inputs, measure)
    return Example(module, inputs, expected, np.max(peaks))


@st.composite
def graphs(draw):
    example = _example(lambda low, high: draw(st.integers(low, high)))
    assume(example.magnitude < MAX_MAGNITUDE)
    return example
