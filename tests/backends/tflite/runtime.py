"""Runs written models on LiteRT, and reads them with its schema."""

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

_OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def load(report, delegate=True):
    """A function from feeds to the list of outputs. Without `delegate`, XNNPACK is kept out."""
    resolver = OpResolverType.AUTO if delegate else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    runner = Interpreter(str(report.out), experimental_op_resolver_type=resolver).get_signature_runner()

    def run(feeds):
        results = runner(**feeds)
        return [results[port.name] for port in report.outputs]

    return run


def read(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes())


def operators(path):
    """The names of the operators of all subgraphs, in order."""
    model = read(path)
    codes = [_OPERATOR_NAMES[code.builtinCode] for code in model.operatorCodes]
    return [codes[operator.opcodeIndex] for graph in model.subgraphs for operator in graph.operators]
