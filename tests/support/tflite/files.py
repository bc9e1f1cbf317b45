"""Builds TFLite files with LiteRT's own schema classes, and compares irc with LiteRT on them."""

import zlib

import attrs
import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import irc
from irc.formats import tflite
from irc.runtime import run


@attrs.define(eq=False)
class T:
    """A tensor: a constant if `is_constant`, else fed with `array`, else computed. `type` is the schema's name."""

    array: np.ndarray | None = None
    type: str = "FLOAT32"
    is_constant: bool = False
    scale: object = None
    zero: object = 0
    axis: int = 0
    shape: tuple | None = None
    fields: dict = attrs.Factory(dict)
    """Other fields of the schema's tensor."""

    def q(self, scale, zero=0, axis=0):
        return attrs.evolve(self, scale=scale, zero=zero, axis=axis)


def fed(values, dtype=None, **fields):
    array = np.asarray(values, dtype or {"f": "float32", "i": "int32"}.get(np.asarray(values).dtype.kind))
    return T(array, array.dtype.name.upper(), fields=fields)


def const(values, dtype=None, **fields):
    return attrs.evolve(fed(values, dtype, **fields), is_constant=True)


def data(*shape, dtype="float32", seed=0, low=-2, high=2, **fields):
    rng = np.random.default_rng([zlib.crc32(repr(shape).encode()), seed])
    if dtype in ("int8", "uint8", "int16"):
        low, high = -np.iinfo(dtype).max * (dtype != "uint8"), np.iinfo(dtype).max
    elif "int" in dtype and (low, high) == (-2, 2):
        low, high = -9 * (dtype[0] == "i"), 9
    drawn = rng.uniform(low, high, shape)
    return fed(drawn > 0 if dtype == "bool" else drawn, dtype, **fields)


def weights(*shape, dtype="float32", seed=1):
    return attrs.evolve(
        data(*shape, dtype=dtype, seed=seed, **{"low": -1, "high": 1} if dtype[0] == "f" else {}), is_constant=True
    )


def variable(*shape, dtype="float32"):
    return T(type=dtype.upper(), shape=shape, fields={"isVariable": True})


def out(type="float32", shape=None, **fields):
    return T(type=type.upper(), shape=shape, fields=fields)


@attrs.define
class Op:
    name: str
    inputs: list
    outputs: list
    options: dict = attrs.Factory(dict)
    """By the schema's names. `custom` holds the bytes of a custom operator's."""
    intermediates: list = attrs.Factory(list)


@attrs.define
class Graph:
    inputs: list
    outputs: list
    operators: list


def op(name, *inputs, to=None, **options):
    """A graph of one operator. By default it has one output, of the first input's type and scale."""
    if to is None:
        to = attrs.evolve(inputs[0], array=None, is_constant=False, fields={})
    outputs = [out(item) if isinstance(item, str) else item for item in (to if isinstance(to, list) else [to])]
    feeds = [x for x in inputs if x and x.array is not None and not x.is_constant]
    return Graph(feeds, outputs, [Op(name, list(inputs), outputs, options)])


def _tensor(item, name, model):
    shape = item.shape if item.shape is not None else () if item.array is None else item.array.shape
    tensor = schema.TensorT(shape=list(shape), type=getattr(schema.TensorType, item.type), name=name)
    if item.is_constant:
        tensor.buffer = len(model.buffers)
        model.buffers.append(schema.BufferT(np.frombuffer(item.array.tobytes(), np.uint8)))
    if item.scale is not None:
        scale = np.atleast_1d(item.scale).astype(np.float32)
        zero = np.broadcast_to(item.zero, scale.shape).astype(np.int64)
        tensor.quantization = schema.QuantizationParametersT(scale=scale, zeroPoint=zero, quantizedDimension=item.axis)
    for field, value in item.fields.items():
        setattr(tensor, field, value)
    return tensor


def _operator(item, numbers, model):
    code = getattr(schema.BuiltinOperator, item.name, schema.BuiltinOperator.CUSTOM)
    custom = None if hasattr(schema.BuiltinOperator, item.name) else item.name
    model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), custom, 1 + (item.name == "BROADCAST_TO"), code))
    inputs, outputs = ([numbers.get(x, -1) for x in side] for side in (item.inputs, item.outputs))
    operator, options = schema.OperatorT(len(model.operatorCodes) - 1, inputs, outputs), dict(item.options)
    operator.intermediates = [numbers[x] for x in item.intermediates]
    if custom:
        operator.customOptions = list(options.get("custom", b""))
    elif item.name == "STABLEHLO_COMPOSITE":
        operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
        operator.builtinOptions2 = schema.StableHLOCompositeOptionsT(**options, compositeAttributes=[0])
    elif table := options.pop("table", None) or (item.name in tflite.OPTIONS and tflite.OPTIONS[item.name].name):
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
        operator.builtinOptions = getattr(schema, f"{table}T")(**options)
    return operator


def build(*graphs):
    """Inputs are called x0, x1 and so on, and outputs y0, y1."""
    model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
    for graph in graphs:
        inner = (x for item in graph.operators for x in (*item.inputs, *item.outputs, *item.intermediates) if x)
        numbers = {x: number for number, x in enumerate(dict.fromkeys((*graph.inputs, *graph.outputs, *inner)))}
        names = {x: f"{side}{i}" for side, xs in (("y", graph.outputs), ("x", graph.inputs)) for i, x in enumerate(xs)}
        tensors = [_tensor(x, names.get(x, f"t{number}"), model) for x, number in numbers.items()]
        inputs, outputs = ([numbers[x] for x in side] for side in (graph.inputs, graph.outputs))
        operators = [_operator(item, numbers, model) for item in graph.operators]
        model.subgraphs.append(schema.SubGraphT(tensors, inputs, outputs, operators))
    return model


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def save(folder, model):
    (path := folder / "model.tflite").write_bytes(pack(build(model) if isinstance(model, Graph) else model))
    return path


def litert(path, kernels=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    """A function from the list of inputs to that of the outputs. It keeps the model's state between calls."""
    interpreter = Interpreter(model_content=path.read_bytes(), experimental_op_resolver_type=kernels)

    def invoke(arrays):
        details = interpreter.get_input_details()
        for detail, array in zip(details, arrays, strict=True):
            if tuple(detail["shape"]) != array.shape:
                interpreter.resize_tensor_input(detail["index"], array.shape)
        if not calls or any(tuple(d["shape"]) != a.shape for d, a in zip(details, arrays, strict=True)):
            interpreter.allocate_tensors()
        calls.append(arrays)
        for detail, array in zip(details, arrays, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

    calls = []
    return invoke


def assert_same(got, want, steps=0, tolerance=2e-5):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind in "fc":
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_allclose(got.astype(object).astype(np.int64), want.astype(np.int64), rtol=0, atol=steps)


def check(folder, *graphs, steps=0, tolerance=2e-5, **runtime):
    """irc gives LiteRT's outputs, to within `steps` quantisation steps. A model with state runs three times."""
    path = save(folder, build(*graphs))
    module, reference, state = irc.load(path), litert(path, **runtime), {}
    arrays = [x.array for x in graphs[0].inputs]
    for _ in range(3 if module.defaults else 1):
        results = run(module, {**{f"x{index}": array for index, array in enumerate(arrays)}, **state})
        state = {name: results.pop(f"{name}_next") for name in module.defaults}
        for got, want in zip(results.values(), reference(arrays), strict=True):
            assert_same(got, want, steps, tolerance)
    return module
