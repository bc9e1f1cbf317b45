"""What a compilation tells its caller."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from irc.backends import Written
from irc.ir import SequenceType, Value, dims, ops
from irc.transforms.calibration.grids import Grid
from irc.transforms.calibration.outcome import FloatOp, Quantization


@attrs.frozen
class Port:
    """An input or output: its name in the source, and its name and type in the result."""

    source_name: str
    name: str
    dtype: str
    shape: tuple[int | str | None, ...] | None
    """Sizes, or the names and formulas of dynamic ones. A sequence gives those of its elements."""
    source_dtype: str | None = None
    """Its dtype in the source, where the result has another."""
    scale: float | None = None
    zero_point: int | None = None
    """With `integer_io`: a quantised value `q` stands for `(q - zero_point) * scale`."""
    source_axes: tuple[int, ...] | None = None
    """With `layout`: axis `i` is the source's axis `source_axes[i]`."""

    @property
    def result_axes(self) -> tuple[int, ...] | None:
        """The inverse of `source_axes`."""
        return self.source_axes and ops.Transpose(self.source_axes).inverse

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape or ())
        return f"{self.name}: {self.dtype}[{sizes}]"


@attrs.frozen
class KeptState:
    """An input and an output of the source that the result keeps to itself."""

    input: Port
    output: Port
    position: int
    """That of the input among the source's."""


@attrs.frozen
class Report:
    """The outcome of `irc.compile`, which `--json` prints."""

    out: Path
    target: str
    ops_before: int
    ops_after: int
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    weight_bytes_before: int
    weight_bytes_after: int
    must_feed: tuple[str, ...] = ()
    """The inputs that have a default in the source and none in the result."""
    defaults_file: Path | None = None
    """The .npz file with those defaults."""
    quantization: Quantization | None = None
    state: tuple[KeptState, ...] = ()
    float_ops: tuple[FloatOp, ...] = ()
    """Those that run in float although the model is quantised, by calibration or in the source."""

    def with_state(self, pairs: Mapping[str, str]) -> Report:
        """The report with these inputs, and their outputs, moved to `state`."""
        inputs, outputs = ({port.source_name: port for port in ports} for ports in (self.inputs, self.outputs))
        places = [(name, position) for position, name in enumerate(inputs) if name in pairs]
        state = tuple(KeptState(inputs.pop(name), outputs.pop(pairs[name]), position) for name, position in places)
        return attrs.evolve(self, inputs=tuple(inputs.values()), outputs=tuple(outputs.values()), state=state)

    def without_state(self) -> Report:
        """The report with the state as inputs and outputs again."""
        inputs = list(self.inputs)
        for pair in self.state:
            inputs.insert(pair.position, pair.input)
        outputs = (*self.outputs, *(pair.output for pair in self.state))
        return attrs.evolve(self, inputs=tuple(inputs), outputs=outputs, state=())

    def to_json(self) -> dict[str, Any]:
        paths = {"out": str(self.out), "defaults_file": self.defaults_file and str(self.defaults_file)}
        return attrs.asdict(self) | paths

    def with_grids(self, input_grids: Mapping[str, Grid], output_grids: Mapping[str, Grid]) -> Report:
        """The report with the scales and zero points of the inputs and outputs that became integers."""
        inputs = tuple(_on_grid(port, input_grids.get(port.source_name)) for port in self.inputs)
        outputs = tuple(_on_grid(port, output_grids.get(port.source_name)) for port in self.outputs)
        return attrs.evolve(self, inputs=inputs, outputs=outputs)


def _on_grid(port: Port, grid: Grid | None) -> Port:
    return attrs.evolve(port, source_dtype="float32", scale=grid.scale, zero_point=grid.zero_point) if grid else port


def describe_ports(
    values: Mapping[str, Value], renamed: Mapping[str, str], written: Written, orders: Mapping[str, tuple[int, ...]]
) -> tuple[Port, ...]:
    ports = []
    for name, value in values.items():
        dtype, sizes = str(written.dtypes.get(value.dtype, value.dtype)), value.type.shape
        shape = None if sizes is None else tuple(map(dims.spelled, sizes))
        kind = f"sequence of {dtype}" if isinstance(value.type, SequenceType) else dtype
        source_dtype = None if dtype == value.dtype else str(value.dtype)
        ports.append(Port(name, renamed.get(name, name), kind, shape, source_dtype, source_axes=orders.get(name)))
    return tuple(ports)
