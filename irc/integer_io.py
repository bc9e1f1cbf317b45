"""What stays in float in a quantised model, and integer inputs and outputs for one that came quantised."""

from __future__ import annotations

from collections.abc import Sequence

from irc.backends import Backend
from irc.ir import Gap, Module, OptionError, TensorType, UnsupportedError, Value, ops
from irc.runtime.interpreter import evaluate
from irc.transforms.calibration.grids import Grid
from irc.transforms.calibration.outcome import FloatOp
from irc.transforms.calibration.selection import source_name
from irc.transforms.quantized import Quantized, dequantized, quantized


def float_ops(backend: Backend, module: Module, known: Sequence[FloatOp] = ()) -> tuple[FloatOp, ...]:
    """The ops that calibration left in float, then those that the target has no integer kernel for."""
    listed = {op.source for op in known}
    found = (FloatOp(source_name(node), node.op.name, reason) for node, reason in backend.float_nodes(module).items())
    return (*known, *dict.fromkeys(op for op in found if op.source not in listed))


def refuse_float_ops(floats: Sequence[FloatOp]) -> None:
    if floats:
        remedy = "These ops would stay in float. Cut the graph before them with --outputs, or drop --integer-io."
        raise UnsupportedError("--integer-io", [Gap(op.op, op.source, op.reason) for op in floats], remedy)


def strip_conversions(module: Module) -> tuple[dict[str, Grid], dict[str, Grid]]:
    """Replace an integer model's float inputs and outputs with their quantised values, and give their grids."""
    if not any(isinstance(node.op, ops.Quantization) and node.operands[0].const is None for node in module.walk()):
        raise OptionError("the model is not quantised, so --integer-io needs --quantize int8")
    inputs = {name: _strip_input(module, name, x) for name, x in module.inputs.items() if x.dtype.is_float and x.uses}
    outputs = {}
    for index, (name, y) in enumerate(module.outputs.items()):
        if y.dtype.is_float:
            if not (tensor := dequantized(y)) or tensor.axis is not None:
                raise OptionError(f"--integer-io: the model gives the output {name!r} no scale and zero point")
            module.body.terminator.set_operand(index, tensor.qvalues)
            outputs[name] = _grid(tensor)
    module.body.erase_dead_nodes()
    return inputs, outputs


def _strip_input(module: Module, name: str, x: Value) -> Grid:
    readers = [reader for reader in x.users if not isinstance(reader.op, ops.Shape)]
    tensors = [quantized(reader.result) if isinstance(reader.op, ops.Quantize) else None for reader in readers]
    first = tensors[0] if tensors else None
    if not first or not all(tensor and tensor.has_parameters_of(first) for tensor in tensors):
        raise OptionError(f"--integer-io: the model does not read the input {name!r} with one scale and zero point")
    if name in module.defaults:
        operands = [module.defaults[name], first.scale, first.zero_point]
        (module.defaults[name],) = evaluate(ops.Quantize(first.dtype), operands)
    x.type = TensorType(first.dtype, x.shape)
    for reader in readers:
        reader.result.replace_uses_with(x)
    return _grid(first)


def _grid(tensor: Quantized) -> Grid:
    return Grid(float(tensor.scale), int(tensor.zero_point))
