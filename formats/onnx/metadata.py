"""What an ONNX model says of itself, as it travels in `Module.metadata`."""

from __future__ import annotations

import json
from collections.abc import Mapping

import attrs

from irc.ir import ModelError

_PREFIX = "onnx."


@attrs.frozen(kw_only=True)
class ModelInfo:
    """Each field that is set is stored as JSON under `onnx.<field>`."""

    doc_string: str = ""
    domain: str = ""
    model_version: int = 0
    graph_name: str = ""
    graph_doc_string: str = ""
    properties: Mapping[str, str] = attrs.Factory(dict)
    """The model's `metadata_props`."""
    opsets: Mapping[str, int] = attrs.Factory(dict)
    """The version of each domain that an opaque op or an origin belongs to."""
    dim_names: Mapping[str, list[str | None]] = attrs.Factory(dict)
    """For inputs and outputs, the declared name of each dimension that has one."""

    def to_metadata(self) -> dict[str, str]:
        fields = attrs.asdict(self)
        return {_PREFIX + name: json.dumps(value, ensure_ascii=False) for name, value in fields.items() if value}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> ModelInfo:
        stored = [name for name in attrs.fields_dict(cls) if _PREFIX + name in metadata]
        try:
            return cls(**{name: json.loads(metadata[_PREFIX + name]) for name in stored})
        except json.JSONDecodeError as error:
            raise ModelError(f"the metadata under {_PREFIX}* must be JSON: {error}") from None
