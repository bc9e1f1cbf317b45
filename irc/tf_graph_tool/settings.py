"""What each transform asks of irc."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence

import attrs

from irc.formats.tensorflow import DTYPE_CODES
from irc.formats.tensorflow.schema import TYPE_NAMES
from irc.ir import DType, OptionError
from irc.ir.errors import CompileWarning, suggest
from irc.tf_graph_tool.filters import SpreadFilters
from irc.tf_graph_tool.syntax import Transform
from irc.transforms import Fixpoint, Pass
from irc.transforms.passes.compress import Compress
from irc.transforms.passes.round_weights import RoundWeights
from irc.transforms.pipeline import Step, order, parse_passes

_DTYPES = {TYPE_NAMES[code].lower(): dtype for dtype, code in DTYPE_CODES.items()}
_DTYPES |= {str(dtype): dtype for dtype in DTYPE_CODES}
_DTYPES |= {f"q{name}": DType(name) for name in ("int8", "uint8", "int16", "uint16", "int32")}

_FOLDING = "prune,remove-no-ops,infer-types,fold-constants,fold-control"
_FOLDING_NORMS = f"{_FOLDING},canonicalize,merge-affine,fold-affine"


@attrs.define
class Settings:
    """All that a list of transforms comes to."""

    removed: dict[str, int] = attrs.Factory(dict)
    """The TensorFlow ops to bypass, each with the most inputs that such a node may have."""
    shapes: dict[str | None, list[int | None]] = attrs.Factory(dict)
    dtypes: dict[str | None, DType] = attrs.Factory(dict)
    """Like `shapes`, for new placeholders by name, and under None for the rest."""
    passes: list[Step] = attrs.Factory(list)
    rounding: list[Pass] = attrs.Factory(list)
    """These run last, since folding would undo them."""
    obfuscate: bool = False
    default_attributes: bool = False

    def repeat(self, transform: Transform, names: str) -> None:
        self.passes.append(Fixpoint(transform.name, _grouped(names)))


def _grouped(names: str) -> tuple[Pass, ...]:
    (group,) = order([step for step in parse_passes(names, 2) if isinstance(step, Pass)])
    return group.passes if isinstance(group, Fixpoint) else (group,)


def _dtype(text: str) -> DType:
    if text not in _DTYPES:
        raise OptionError(f"{text!r} is no type of a numeric tensor{suggest(text, _DTYPES)}")
    return _DTYPES[text]


def _shape(text: str) -> list[int | None]:
    words = [word.strip() for word in text.split(",")] if text.strip() else []
    if not all(re.fullmatch("-1|[0-9]{1,18}", word) for word in words):
        raise OptionError(f'{text!r} is no shape, such as "-1,224,224,3"')
    return [None if word == "-1" else int(word) for word in words]


def _strip_unused_nodes(settings: Settings, transform: Transform) -> None:
    names = [name.removesuffix(":0") for name in transform.all("name")]

    def by_name(key: str) -> dict[str | None, str]:
        default, values = transform.one(key), transform.all(f"{key}_for_name")
        if values and len(values) != len(names):
            raise OptionError(f"give one {key}_for_name for each name")
        named: dict[str | None, str] = dict(zip(names, values, strict=False))
        return named if default is None else named | {None: default}

    dtypes = {name: _dtype(text) for name, text in by_name("type").items()}
    settings.shapes |= {name: _shape(text) for name, text in by_name("shape").items()}
    settings.dtypes |= dtypes


def _remove_nodes(settings: Settings, transform: Transform) -> None:
    kinds, most = transform.all("op"), transform.count("max_inputs", 1)
    if not kinds:
        raise OptionError("name at least one op, as in remove_nodes(op=Identity)")
    settings.removed |= {kind: max(most, settings.removed.get(kind, 0)) for kind in kinds}


def _fold_constants(settings: Settings, transform: Transform) -> None:
    transform.flag("clear_output_shapes")  # none are ever written
    settings.repeat(transform, _FOLDING)


def _flatten_atrous_conv(settings: Settings, transform: Transform) -> None:
    settings.repeat(transform, f"{_FOLDING},canonicalize,merge-slices,fold-dilation,fold-padding")
    settings.passes.append(SpreadFilters())


def _quantize_weights(settings: Settings, transform: Transform) -> None:
    settings.rounding.append(Compress("int8", transform.count("minimum_size", 1024)))


def _round_weights(settings: Settings, transform: Transform) -> None:
    settings.rounding.append(RoundWeights(transform.count("num_steps", 256)))


def _add_default_attributes(settings: Settings, transform: Transform) -> None:
    settings.default_attributes = True


def _obfuscate_names(settings: Settings, transform: Transform) -> None:
    settings.obfuscate = True


def _always_done(settings: Settings, transform: Transform) -> None:
    """Importing drops devices and control edges, and graphs are written in execution order."""


TRANSFORMS: dict[str, Callable[[Settings, Transform], None]] = {
    "add_default_attributes": _add_default_attributes,
    "flatten_atrous_conv": _flatten_atrous_conv,
    "fold_batch_norms": lambda settings, transform: settings.repeat(transform, _FOLDING_NORMS),
    "fold_constants": _fold_constants,
    "fold_old_batch_norms": lambda settings, transform: settings.repeat(transform, _FOLDING_NORMS),
    "merge_duplicate_nodes": lambda settings, transform: settings.repeat(transform, "prune,cse"),
    "obfuscate_names": _obfuscate_names,
    "quantize_weights": _quantize_weights,
    "remove_control_dependencies": _always_done,
    "remove_device": _always_done,
    "remove_nodes": _remove_nodes,
    "round_weights": _round_weights,
    "sort_by_execution_order": _always_done,
    "strip_unused_nodes": _strip_unused_nodes,
}


def settings_for(transforms: Sequence[Transform]) -> Settings:
    """Refuses in one message all that cannot be done, but for what has `ignore_errors`."""
    settings, problems = Settings(), []
    for transform in transforms:
        name, is_optional = transform.name, False
        try:
            is_optional = transform.flag("ignore_errors")
            if name not in TRANSFORMS:
                raise OptionError(f"irc has no such transform{suggest(name, TRANSFORMS)}")
            TRANSFORMS[name](settings, transform)
        except OptionError as error:
            if is_optional:
                warnings.warn(f"skipped {name}: {error}", CompileWarning, stacklevel=1)
            else:
                problems.append(f"  {name}: {error}")
        else:
            for key in transform.parameters:
                warnings.warn(f"{name} has no parameter {key!r}, so it is ignored", CompileWarning, stacklevel=1)
    if problems:
        advice = "To skip a transform, give it ignore_errors=true."
        raise OptionError("\n".join(["these transforms cannot be applied:", *problems, advice]))
    return settings
