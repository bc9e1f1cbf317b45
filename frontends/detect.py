"""Tells a model's format from its content, since extensions such as `.pb` and `.prototxt` serve several."""

from __future__ import annotations

import re
from pathlib import Path

from irc.frontends.base import MODEL_SUFFIXES, Frontend, frontends
from irc.frontends.candidate import Candidate
from irc.ir import ModelError
from irc.ir.errors import suggest

_ARCHIVE = "an archive; unpack it and name the model inside"
# What people bring by mistake, told by its first bytes.
_FOREIGN = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model itself; fetch that with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|\?xml)": "a web page, not a model; download the raw file",
    rb"PK|\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|.{257}ustar": _ARCHIVE,
    rb"GGUF|\x93NUMPY": "a file of arrays that describes no graph; export the whole model to ONNX",
    rb"\xff\xfe|\xfe\xff": "text in UTF-16; save it as UTF-8",
    rb'\s*\{\s*"': "JSON; save the model with its weights as ONNX, a SavedModel or a Keras file",
}


def detect_frontend(path: Path) -> Frontend:
    candidate = Candidate(path)
    for frontend in frontends(path.suffix):
        if frontend.sniff(candidate):
            return frontend
    raise ModelError(_why_no_model(candidate))


def _why_no_model(candidate: Candidate) -> str:
    path = candidate.path
    if path.is_dir():
        models = sorted(entry for entry in path.iterdir() if entry.suffix.lower() in MODEL_SUFFIXES)
        models += sorted(entry.parent for entry in path.glob("*/saved_model.pb"))
        example = f", such as {models[0]}" if models else ""
        return f"{path} is a folder with no saved_model.pb or .meta file; name the model in it{example}"
    if not path.exists():
        return f"there is no file {path}{suggest(path.name, [entry.name for entry in path.parent.glob('*')])}"
    if not path.is_file():
        return f"{path} is not a regular file; save the model to one"
    if not candidate.head:
        return f"{path} is empty; fetch or export it again"
    if candidate.is_cut_short:
        verdict = "cut short, or is no model; fetch or export it again"
    else:
        verdict = "not a model that irc reads, or is damaged; fetch or export it again"
    # Only now, since the names in a real model could spell any of these signatures.
    matches = (what for signature, what in _FOREIGN.items() if re.match(signature, candidate.head, re.DOTALL))
    return f"{path} is {next(matches, verdict)}"
