"""The files that let pip install a generated package, and that tell people and type checkers its signature.

None holds the package's name, which is its folder's. So the folder can be renamed, and its bytes follow from the model.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib import resources
from string import Template

from irc.backends.numpy.syntax import INDENT, comment, literal
from irc.backends.program.state import LoweredModule
from irc.ir import SequenceType, Value
from irc.runtime.interpreter import declared_shape

BUILD_PRODUCTS = ("build", "*.egg-info")

_STATE_METHODS = """\
    state: ClassVar[_Ports]
    def reset(self) -> None: ...
    def save_state(self) -> dict[str, NDArray[Any]]: ...
    def load_state(self, saved: Mapping[str, ArrayLike]) -> None: ...
"""
_STATE_NOTE = """
A `Model` keeps {count} between runs, which `Model.state` lists. `reset()` starts afresh, and `save_state()`
gives a copy that `load_state()` takes.
"""


def distribution_files(lowered: LoweredModule, checksum: int, platform: str) -> dict[str, str]:
    """By name. `checksum` tells this package from others, and `platform` is its wheel's tag."""
    count = len(lowered.states)
    words = {
        "checksum": f"{checksum:08x}",
        "platform": literal(platform),
        "inputs": _described(lowered.inputs, lowered.module.defaults),
        "outputs": _described(lowered.outputs, {}),
        "output_types": "\n".join(f"{INDENT}{literal(name)}: {_annotation(x)}," for name, x in lowered.outputs.items()),
        "state_methods": _STATE_METHODS if count else "",
        "state_note": _STATE_NOTE.format(count=f"{count} state{'s' * (count > 1)}") if count else "",
    }
    templates = resources.files("irc.backends.numpy").joinpath("templates")
    names = ("README.md", "__init__.pyi", "pyproject.toml", "setup.py")
    files = {name: Template(templates.joinpath(f"{name}.in").read_text("utf-8")).substitute(words) for name in names}
    return files | {"py.typed": ""}


def _described(ports: Mapping[str, Value], defaults: Mapping[str, object]) -> str:
    """Names stand in literals, which hold no line break that could end the README's block of code."""

    def line(name: str, value: Value) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in declared_shape(value.type) or ())
        kind = "a list of " * isinstance(value.type, SequenceType) + f"{value.dtype.numpy.name}[{sizes}]"
        return f"{INDENT}{literal(name)}: ...,  {comment(kind + ', optional' * (name in defaults))}"

    return "\n".join(line(name, value) for name, value in ports.items())


def _annotation(value: Value) -> str:
    array = f"NDArray[np.{'bool_' if value.dtype == 'bool' else value.dtype.numpy.name}]"
    return f"list[{array}]" if isinstance(value.type, SequenceType) else array
