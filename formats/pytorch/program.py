"""An exported program as records, read from the JSON of `torch/_export/serde/schema.py`.

Malformed JSON raises the errors of ordinary Python, which `Archive` reports.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import attrs

from irc.ir import DType, ModelError
from irc.ir.graph import MAX_NESTING
from irc.ir.types import MAX_RANK

T = TypeVar("T")

SCHEMA_MAJOR = 8
DTYPES = {
    1: DType.UINT8, 2: DType.INT8, 3: DType.INT16, 4: DType.INT32, 5: DType.INT64, 6: DType.FLOAT16,
    7: DType.FLOAT32, 8: DType.FLOAT64, 10: DType.COMPLEX64, 11: DType.COMPLEX128, 12: DType.BOOL,
    13: DType.BFLOAT16, 28: DType.UINT16, 29: DType.FLOAT8E4M3FN, 30: DType.FLOAT8E5M2, 31: DType.FLOAT8E4M3FNUZ,
    32: DType.FLOAT8E5M2FNUZ, 33: DType.FLOAT8E8M0, 34: DType.UINT32, 35: DType.UINT64,
}  # fmt: skip
_STRIDED = 7
_STAND_IN_SIZE = 7  # for a size that depends on data; all that matters is that it is not 0 or 1
_SCALAR_DTYPES = {"int": DType.INT64, "float": DType.FLOAT64, "bool": DType.BOOL}
_PYTHON_MODULES = ("_operator", "math", "torch")
_STORED_NAMES = {"parameter": "parameter_name", "buffer": "buffer_name", "tensor_constant": "tensor_constant_name"}


@attrs.frozen
class Formula:
    """A dynamic size, as SymPy's `srepr` spells it. `hint` is what it came to in the traced example."""

    text: str
    hint: int | None


Size: TypeAlias = int | Formula


@attrs.frozen(eq=False)
class Variable:
    """A tensor, or with `is_scalar` a Python number that is computed at run time."""

    name: str
    dtype: DType | None
    """None for what the IR cannot hold, such as a sparse tensor."""
    sizes: tuple[Size, ...] = ()
    strides: tuple[Size, ...] = ()
    offset: Size = 0
    is_scalar: bool = False

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        numbers = tuple(size for size in self.sizes if isinstance(size, int))
        return numbers if len(numbers) == len(self.sizes) else None

    @property
    def runs(self) -> list[tuple[int, int]]:
        """How the traced example moved through memory in row-major order: counts and strides, innermost first."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(reversed(self.sizes), reversed(self.strides), strict=False):
            count = size if isinstance(size, int) else size.hint or _STAND_IN_SIZE
            step = stride if isinstance(stride, int) else stride.hint
            reach = runs[-1][0] * runs[-1][1] if runs else 1
            if count == 1:
                continue
            if runs and step in (None, reach):
                runs[-1] = runs[-1][0] * count, runs[-1][1]
            else:
                runs.append((count, reach if step is None else step))
        return runs

    @property
    def is_contiguous(self) -> bool:
        return 0 in self.sizes or [stride for _, stride in self.runs] in ([], [1])


@attrs.frozen
class Setting:
    """An argument that is no number, such as a device. `kind` is its tag in the schema."""

    kind: str
    value: Any


@attrs.frozen(eq=False)
class Node:
    name: str
    op: str
    """An op of ATen by its bare name, and any other as `namespace::name`. Python's own are in `python::`."""
    overload: str
    arguments: Sequence[tuple[str, Any]]
    """In the order of the op's schema, less those left at their defaults. Lists hold the same kinds of item."""
    results: Sequence[Variable | None]
    module_stack: str = ""
    """The modules whose `forward` it ran in, each as `key,path,class`, with `;` between them."""

    @property
    def label(self) -> str:
        return op_label(self.op)

    def items(self, kind: type[T]) -> Iterator[T]:
        """The arguments of one kind, those in lists included."""
        for _, argument in self.arguments:
            yield from (item for item in _as_list(argument) if isinstance(item, kind))


@attrs.frozen(eq=False)
class Graph:
    inputs: Sequence[Any]
    nodes: Sequence[Node]
    outputs: Sequence[Any]
    name: str = ""

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for subgraph in node.items(Graph):
                yield from subgraph.walk()


@attrs.frozen
class Program:
    graph: Graph
    inputs: Mapping[str, Variable]
    """What the caller feeds."""
    stored: Mapping[Variable, str]
    """The graph's other inputs, each with the name of its parameter, buffer or constant."""
    outputs: Mapping[str, Any]
    """Variables and numbers."""
    updates: Mapping[Variable, Variable]
    """In a program that was made functional, the last value of each input that the model writes to."""
    ranges: Mapping[str, tuple[int | None, int | None]]
    """The bounds of symbols."""
    guards: Sequence[str]
    """What tracing took for granted about sizes, as Python expressions. They name inputs as `sources` does."""
    sources: Mapping[tuple[Any, ...], Variable]
    """The inputs by their paths: a parameter of `forward`, then keys or positions within it.

    Strict tracing numbers them instead, as the items of `flat_args`.
    """
    scalar_sizes: Mapping[Variable, Size]
    """The formulas of inputs that are integers."""


def op_label(op: str) -> str:
    """An op as PyTorch prints it."""
    return op.replace("::", ".") if "::" in op else f"aten.{op}"


def _as_list(argument: Any) -> list[Any]:
    return argument if isinstance(argument, list) else [argument]


def _checked(value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, got {value!r:.40}")
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError("an integer has over 64 bits")
    if isinstance(value, str):
        value.encode()  # JSON can spell half of a surrogate pair, which no file can hold
    return value


def _read_size(size: Any) -> Size:
    if "as_int" in size:
        return _checked(size["as_int"], int)
    hint = size["as_expr"].get("hint")
    return Formula(_checked(size["as_expr"]["expr_str"], str), hint and _checked(hint["as_int"], int))


def read_variable(name: str, meta: Any) -> Variable:
    sizes, strides = tuple(map(_read_size, meta["sizes"])), tuple(map(_read_size, meta["strides"]))
    if len(sizes) > MAX_RANK or any(isinstance(size, int) and size < 0 for size in sizes):
        raise ValueError(f"{name!r} has a negative size, or over {MAX_RANK} axes")
    is_dense = meta["layout"] == _STRIDED and len(strides) == len(sizes)
    dtype = DTYPES.get(meta["dtype"]) if is_dense else None
    return Variable(name, dtype, sizes, strides, _read_size(meta["storage_offset"]))


class _GraphReader:
    def __init__(self, data: Any, depth: int = 0) -> None:
        if depth >= MAX_NESTING:
            raise ValueError(f"graphs nest over {MAX_NESTING} deep")
        self.data, self.depth = data, depth
        self.variables: dict[str, Variable] = {}

    def read(self, name: str = "") -> Graph:
        inputs = [self.argument(item, defines=True) for item in self.data["inputs"]]
        nodes = list(map(self._node, self.data["nodes"]))
        return Graph(inputs, nodes, list(map(self.argument, self.data["outputs"])), name)

    def _node(self, data: Any) -> Node:
        arguments = [(_checked(item["name"], str), self.argument(item["arg"])) for item in data["inputs"]]
        outputs = [self.argument(item, defines=True) for item in data["outputs"]]
        results = [item if isinstance(item, Variable) else None for output in outputs for item in _as_list(output)]
        target = _checked(data["target"], str)
        op, overload = target, ""
        match target.split("."):
            case ["torch", "ops", namespace, name, *rest] if len(rest) <= 1:
                op, overload = name if namespace == "aten" else f"{namespace}::{name}", "".join(rest)
            case [module, *_, name] if module in _PYTHON_MODULES:
                op = f"python::{name}"
            case _:
                op = f"foreign::{target}"
        name = data.get("name") or next((result.name for result in results if result), op)
        module_stack = str(_checked(data.get("metadata") or {}, dict).get("nn_module_stack", ""))
        return Node(_checked(name, str), op, overload, arguments, results, module_stack)

    def argument(self, data: Any, defines: bool = False) -> Any:
        ((tag, value),) = data.items()
        kind = tag.removeprefix("as_")
        match kind:
            case "none":
                return None
            case "int" | "bool" | "string" | "float":
                return self._literal(kind, value)
            case "ints" | "bools" | "strings" | "floats":
                return [self._literal(kind[:-1], item) for item in _checked(value, list)]
            case "complex":
                return complex(float(value["real"]), float(value["imag"]))
            case "tensor":
                return self._variable(value["name"], None, defines)
            case "tensors":
                return [self._variable(item["name"], None, defines) for item in value]
            case "optional_tensor":
                return self.argument(value)
            case "optional_tensors":
                return list(map(self.argument, value))
            case "sym_int" | "sym_bool" | "sym_float":
                return self._scalar(kind[4:], value, defines)
            case "sym_ints" | "sym_bools" | "sym_floats":
                return [self._scalar(kind[4:-1], item, defines) for item in value]
            case "scalar_type" if value in DTYPES:
                return DTYPES[value]
            case "graph":
                return _GraphReader(value["graph"], self.depth + 1).read(str(value.get("name", "")))
        return Setting(kind, value)

    def _literal(self, kind: str, value: Any) -> Any:
        # Floats that JSON lacks are strings. A list of floats may hold whole numbers, and one of ints bools.
        if kind == "float":
            return float(value)
        return _checked(value, str if kind == "string" else bool if isinstance(value, bool) else int)

    def _scalar(self, kind: str, data: Any, defines: bool) -> Any:
        if "as_name" in data:
            return self._variable(data["as_name"], _SCALAR_DTYPES[kind], defines)
        return self._literal(kind, data[f"as_{kind}"])

    def _variable(self, name: Any, scalar: DType | None, defines: bool) -> Variable:
        if defines:
            if _checked(name, str) in self.variables:
                raise ValueError(f"{name!r} is defined twice")
            if scalar:
                self.variables[name] = Variable(name, scalar, is_scalar=True)
            else:
                self.variables[name] = read_variable(name, self.data["tensor_values"][name])
        if name not in self.variables:
            raise ValueError(f"{name!r} is read before anything defines it")
        return self.variables[name]


def _leaf_paths(tree: Any) -> Iterator[tuple[Any, ...]]:
    """For each leaf of a serialised pytree, the keys and positions that lead to it."""
    if tree["type"] is None:
        yield ()
    keys = json.loads(tree["context"]) if str(tree["context"]).startswith("[") else None
    children = tree["children_spec"]
    if not isinstance(keys, list) or len(keys) != len(children) or not all(type(key) in (str, int) for key in keys):
        keys = list(range(len(children)))
    for key, child in zip(keys, children, strict=True):
        yield from ((key, *path) for path in _leaf_paths(child))


def _output_names(signature: Any, count: int) -> list[str]:
    """The keys of a dict, joined by dots where it is nested; else positions."""
    paths = list(_leaf_paths(json.loads(signature["out_spec"])[1]))
    names = [".".join(map(str, path)) for path in paths]
    are_keys = all(path and isinstance(path[0], str) and path[0] for path in paths)
    if are_keys and len(set(names)) == len(names) == count:
        return [_checked(name, str) for name in names]
    return [f"output_{index}" for index in range(count)]


def _input_paths(signature: Any) -> list[tuple[Any, ...]]:
    """The tree holds the positional arguments, then those given by keyword."""
    names = signature.get("forward_arg_names") or []
    paths = _leaf_paths(json.loads(signature["in_spec"])[1])
    return [(names[key] if not by_name and key < len(names) else key, *rest) for by_name, key, *rest in paths]


def read_program(data: Any) -> Program:
    if (major := data["schema_version"]["major"]) != SCHEMA_MAJOR:
        raise ModelError(f"the program has schema version {major!r:.20}, and irc reads {SCHEMA_MAJOR}")
    module = data["graph_module"]
    graph = _GraphReader(module["graph"]).read()
    signature = module["module_call_graph"][0]["signature"]

    stored, fed = {}, []
    for item, spec in zip(graph.inputs, module["signature"]["input_specs"], strict=True):
        ((kind, fields),) = spec.items()
        if kind in _STORED_NAMES:
            stored[_checked(item, Variable)] = _checked(fields[_STORED_NAMES[kind]], str)
        elif kind in ("user_input", "constant_input"):
            fed.append(item)
    inputs = {item.name: item for item in fed if isinstance(item, Variable)}
    stored_by_name = {name: variable for variable, name in stored.items()}

    returned, updates = [], {}
    for item, spec in zip(graph.outputs, module["signature"]["output_specs"], strict=True):
        ((kind, fields),) = spec.items()
        if kind in ("user_output", "loss_output"):
            returned.append(item)
        elif kind in ("buffer_mutation", "parameter_mutation", "user_input_mutation"):
            owners = inputs if kind == "user_input_mutation" else stored_by_name
            updates[owners[fields[kind.replace("mutation", "name")]]] = _checked(item, Variable)
    outputs = dict(zip(_output_names(signature, len(returned)), returned, strict=True))

    ranges = {
        symbol: (_bound(bounds["min_val"]), _bound(bounds["max_val"]))
        for symbol, bounds in data["range_constraints"].items()
    }
    sizes = module["graph"]["sym_int_values"]
    paths = [*zip(_input_paths(signature), fed, strict=False), *((("flat_args", i), x) for i, x in enumerate(fed))]
    return Program(
        graph=graph,
        inputs=inputs,
        stored=stored,
        outputs={name: item for name, item in outputs.items() if isinstance(item, Variable | int | float)},
        updates=updates,
        ranges=ranges,
        guards=[_checked(guard, str) for guard in data.get("guards_code", ())],
        sources={path: x for path, x in paths if isinstance(x, Variable)},
        scalar_sizes={x: _read_size(sizes[name]) for name, x in inputs.items() if x.is_scalar and name in sizes},
    )


def _bound(bound: Any) -> int | None:
    return None if bound is None else _checked(bound, int)
