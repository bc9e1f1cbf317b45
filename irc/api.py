"""The three steps of a compilation, as functions that mirror the command line."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from irc.backends import Backend
from irc.backends.base import DEFAULT_TARGET, find_backend
from irc.backends.defaults import check_replaceable, defaults_path
from irc.companions import companion_files
from irc.destinations import Destinations, default_destination
from irc.formats.wire import files_read
from irc.frontends.base import own_flags
from irc.frontends.migration import migrate
from irc.frontends.options import LoadOptions, ShapeSpec
from irc.frontends.registry import load_model, load_object
from irc.integer_io import float_ops, refuse_float_ops, strip_conversions
from irc.ir import Module, OptionError, verify
from irc.ir.constant import Constant, compact
from irc.ir.errors import look_up
from irc.ir.origins import lowered_nodes
from irc.ir.state import StateSpec, pair_state
from irc.plugins import load_plugins
from irc.report import Report, describe_ports
from irc.transforms import PassManager, default_pipeline, parse_passes
from irc.transforms.calibration.request import Request
from irc.transforms.manager import Observer
from irc.transforms.passes.compress import Compress
from irc.transforms.passes.drop_origins import DropOrigins
from irc.transforms.passes.obfuscate import Obfuscate
from irc.transforms.passes.quantize import Calibrate
from irc.transforms.pipeline import Step, without
from irc.transforms.port_layout import set_port_layouts
from irc.transforms.schedule import schedule

StrPath: TypeAlias = str | os.PathLike[str]
Passes: TypeAlias = str | Sequence[str | Step]
"""As `--passes` spells them, or a list of such names and of pass objects."""
QUANTIZE_KEYS = ("quantize", "calibrate", "keep_float", "min_fidelity", "integer_io")
"""The keyword arguments of `compile` that it hands to `calibration_pass`, in order."""


def load_keywords() -> set[str]:
    """The keyword arguments of `compile` that it hands to `load`."""
    return {"format", *attrs.fields_dict(LoadOptions), *own_flags()} - {"own"}


def load(
    path: StrPath | object,
    *,
    format: str | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    input_shapes: Mapping[str, ShapeSpec] | None = None,
    freeze: Mapping[str, Any] | None = None,
    weights: StrPath | None = None,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    plugins: Sequence[StrPath] = (),
    **own: Any,
) -> Module:
    """Import a model as a verified module, pruned to its outputs but not yet optimised.

    `path` may also be a framework's model object, where a frontend takes that. `own` are a frontend's own options.
    """
    load_plugins(plugins)
    options = LoadOptions(
        inputs=_names(inputs),
        outputs=_names(outputs),
        input_shapes=input_shapes or {},
        freeze=freeze or {},
        weights=None if weights is None else Path(weights),
        signature=signature,
        tags=_names(tags),
        own={key: value for key, value in own.items() if value is not None},
    )
    return (
        load_model(Path(path), options, format) if isinstance(path, str | os.PathLike) else load_object(path, options)
    )


def optimize(
    module: Module,
    *,
    level: int = 2,
    passes: Passes | None = None,
    disable: Collection[str] = (),
    plugins: Sequence[StrPath] = (),
    observers: Sequence[Observer] = (),
) -> Module:
    """An optimised copy of the module. `passes` replaces the default pipeline of the `-O` level."""
    load_plugins(plugins)
    return _transform(migrate(module.clone()), build_pipeline(None, level, passes, disable), observers)


def compile(
    model: StrPath | Module | object,
    target: str = DEFAULT_TARGET,
    out: StrPath | None = None,
    *,
    level: int = 2,
    passes: Passes | None = None,
    disable: Collection[str] = (),
    plugins: Sequence[StrPath] = (),
    observers: Sequence[Observer] = (),
    compress: str | None = None,
    layout: Mapping[str, str] | None = None,
    state: StateSpec = (),
    quantize: str | None = None,
    calibrate: Any = None,
    keep_float: Collection[str] | None = None,
    min_fidelity: float | None = None,
    integer_io: bool = False,
    progress: Callable[[str], None] = lambda _: None,
    obfuscate: bool = False,
    name_map: StrPath | None = None,
    **options: Any,
) -> Report:
    """Import, optimise and write a model. `options` are those of `load` and of the target.

    A module that is passed in stays as it was.
    """
    load_plugins(plugins)
    load_options = {key: options.pop(key) for key in load_keywords() & options.keys()}
    backend = find_backend(target, level=level, **options)
    calibration = calibration_pass(backend, quantize, calibrate, keep_float, min_fidelity, integer_io, progress)
    steps = build_pipeline(backend, level, passes, disable, compress, calibration)
    sources = [Path(path) for path in (model, load_options.get("weights")) if isinstance(path, str | os.PathLike)]
    samples = [Path(calibrate)] if isinstance(calibrate, str | os.PathLike) else []
    if name_map is not None and not obfuscate:
        raise OptionError("--name-map needs --obfuscate")
    if state and not backend.keeps_state:
        raise OptionError(f"the {target} target keeps no state; leave out --state, and feed the outputs back yourself")
    destination = default_destination(sources, backend) if out is None else Path(out)
    destinations = Destinations(backend, destination, None if name_map is None else Path(name_map))
    destinations.check([*sources, *samples])
    if isinstance(model, Module) and any(load_options.values()):
        raise OptionError("options about the source belong to irc.load when compiling a module")
    with files_read() as read:  # such as a caffemodel, variables or external data
        module = migrate(model.clone()) if isinstance(model, Module) else load(model, **load_options)
    destinations.check(read)
    pair_state(module, state or ())

    ops_before, bytes_before = module.source_node_count or module.count_ops(), _weight_bytes(module)
    orders = set_port_layouts(module, layout or {})
    _transform(module, steps, observers)
    backend.check_legal(module)
    outcome = calibration.outcomes[-1] if calibration and calibration.outcomes else None
    floats = float_ops(backend, module, outcome.float_ops if outcome else ())
    grids = (outcome.input_grids, outcome.output_grids) if outcome else ({}, {})
    if integer_io:
        refuse_float_ops(floats)
        grids = grids if outcome else strip_conversions(module)
    hiding = Obfuscate()
    if obfuscate:  # only now, so that a refusal can name source nodes
        _transform(module, [hiding], observers)
    if defaults_file := defaults_path(backend, module, destination):
        check_replaceable(defaults_file)
    companions = companion_files(sources[0]) if sources and module.state and backend.keeps_state else []
    written = destinations.write(module, hiding.name_map, [*sources, *samples, *read], companions)
    report = Report(
        out=destination,
        target=target,
        ops_before=ops_before,
        ops_after=module.count_ops(),
        inputs=describe_ports(module.inputs, written.input_names, written, orders.inputs),
        outputs=describe_ports(module.outputs, written.output_names, written, orders.outputs),
        weight_bytes_before=bytes_before,
        weight_bytes_after=_weight_bytes(module),
        defaults_file=defaults_file,
        must_feed=tuple(written.input_names.get(name, name) for name in module.defaults if defaults_file),
        quantization=outcome.summary if outcome else None,
        float_ops=floats,
    ).with_grids(*grids)
    return report.with_state(module.state if backend.keeps_state else {})


def build_pipeline(
    backend: Backend | None,
    level: int = 2,
    passes: Passes | None = None,
    disable: Collection[str] = (),
    compress: str | None = None,
    calibration: Calibrate | None = None,
) -> list[Step]:
    """The whole pipeline: the optimiser, then what the target needs."""
    steps = default_pipeline(level) if passes is None else []
    for item in [passes] if isinstance(passes, str) else passes or ():
        steps += parse_passes(item, level) if isinstance(item, str) else [item]
    if backend:
        finishing = [*backend.finishing(), *([calibration] if calibration else []), *_compression(backend, compress)]
        entry = [DropOrigins()] if calibration else backend.origin_passes()  # a source op cannot be run or quantised
        steps = schedule(steps, backend.preparation(), finishing, entry)
    return without(steps, _names(disable) or ())


def calibration_pass(
    backend: Backend,
    quantize: str | None,
    calibrate: Any,
    keep_float: Collection[str] | None,
    min_fidelity: float | None,
    integer_io: bool,
    progress: Callable[[str], None] = lambda _: None,
) -> Calibrate | None:
    """The pass that these options of `compile` ask for."""
    if quantize is None:
        if calibrate is not None or keep_float or min_fidelity is not None:
            raise OptionError("--calibrate, --keep-float and --min-fidelity need --quantize int8")
        if integer_io and not backend.states_port_scales:
            raise OptionError(f"with the {backend.name} target, --integer-io needs --quantize int8")
        return None
    look_up("quantisation", quantize, {"int8": None})
    if type(backend).has_integer_form is Backend.has_integer_form:
        raise OptionError(f"the {backend.name} target has no integer ops, so it cannot take --quantize")
    request = Request(calibrate, tuple(_names(keep_float) or ()), min_fidelity, integer_io, progress)
    return Calibrate(request, backend.has_integer_form)


def _compression(backend: Backend, to: str | None) -> list[Step]:
    if to is None:
        return []
    if not backend.compresses:
        raise OptionError(f"the {backend.name} target cannot store compressed weights")
    kinds = {"float16": Compress("float16"), "int8": Compress("int8")}
    compression = look_up("compression", to, kinds | {"int4": Compress("int4", portable=backend.int4 == "portable")})
    if to == "int4" and not backend.int4:
        raise OptionError(f"the {backend.name} target cannot store 4-bit weights; try --compress int8")
    return [compression]


def _transform(module: Module, steps: Sequence[Step], observers: Sequence[Observer]) -> Module:
    PassManager(module, observers).run(steps)
    verify(module)
    return module


def _names(names: Collection[str] | None) -> list[str] | None:
    """A lone string is one name, not a list of letters."""
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _weight_bytes(module: Module) -> int:
    lowered = lowered_nodes(module)  # their weights are counted in the source's form
    stored = (node.op for node in module.walk() if node not in lowered)
    return sum(compact(op.value).nbytes for op in stored if isinstance(op, Constant))
