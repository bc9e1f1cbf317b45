"""Runs written models on LiteRT and TFLite Micro, and reads them with its schema."""

import functools

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

ARENA_BYTES = 2**22
OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def load(report, delegate=True):
    """A function from feeds to the list of outputs. Without `delegate`, XNNPACK is kept out."""
    resolver = OpResolverType.AUTO if delegate else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    runner = Interpreter(str(report.out), experimental_op_resolver_type=resolver).get_signature_runner()

    def run(feeds):
        try:
            results = runner(**feeds)
        except ValueError as error:
            # The run succeeded, but the Python binding cannot hand over a dynamic tensor with no elements.
            if "Invalid tensor size" not in str(error):
                raise
            results = {name: np.zeros(x["shape"], x["dtype"]) for name, x in runner.get_output_details().items()}
            assert not any(result.size for result in results.values())
        return [results[port.name] for port in report.outputs]

    return run


def on_litert(resolver, path, feeds):
    return Interpreter(str(path), experimental_op_resolver_type=resolver).get_signature_runner()(**feeds)


def on_micro(path, feeds):
    micro = pytest.importorskip("tflite_micro").runtime
    interpreter, signature = micro.Interpreter.from_file(str(path), arena_size=ARENA_BYTES), read(path).signatureDefs[0]
    for index, port in enumerate(signature.inputs):
        interpreter.set_input(feeds[port.name.decode()], index)
    interpreter.invoke()
    return {port.name.decode(): interpreter.get_output(index) for index, port in enumerate(signature.outputs)}


RUNTIMES = {
    "reference": functools.partial(on_litert, OpResolverType.BUILTIN_REF),
    "optimised": functools.partial(on_litert, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES),
    "xnnpack": functools.partial(on_litert, OpResolverType.AUTO),
    "micro": on_micro,
}
"""Each runs a file on feeds, and gives the outputs by name."""


def float_tensors(path):
    tensors = (tensor for graph in read(path).subgraphs for tensor in graph.tensors)
    return sum(tensor.type == schema.TensorType.FLOAT32 for tensor in tensors)


def read(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes())


def operators(path):
    """The names of the operators of all subgraphs, in order."""
    model = read(path)
    codes = [OPERATOR_NAMES[code.builtinCode] for code in model.operatorCodes]
    return [codes[operator.opcodeIndex] for graph in model.subgraphs for operator in graph.operators]


def versions(data):
    codes = schema.ModelT.InitFromPackedBuf(data, 0).operatorCodes
    return {OPERATOR_NAMES[code.builtinCode]: code.version for code in codes}
