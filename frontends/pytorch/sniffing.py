"""Tells a PT2 archive from PyTorch's other files, and says how to get one from those."""

from __future__ import annotations

import re

from irc.frontends.candidate import Candidate
from irc.ir import ModelError

_EXPORT = """\
  {restore}
  program = torch.export.export(model.eval(), example_inputs)
  torch.export.save(program, "model.pt2")"""
_PICKLE = rb"\x80[\x02-\x05]"
_SAFETENSORS = rb'.{4}\0{4}\{\s*"'
_FIRST_MEMBER = rb"PK\x03\x04.{26}[^/]{0,255}/(data/(weights|constants)/|models/)"


def sniff(candidate: Candidate) -> bool:
    """Whether this is a PT2 archive. It may be a damaged one, of which loading tells more."""
    path, head = candidate.path, candidate.head
    members = {name.split("/", 1)[-1] for name in candidate.members}
    if "archive_format" in members or (not members and re.match(_FIRST_MEMBER, head, re.DOTALL)):
        return True
    if "serialized_exported_program.json" in members:
        raise ModelError(f"{path} holds pickled weights; export it with PyTorch 2.9 or later")
    if "constants.pkl" in members:
        what, restore = "TorchScript", "model = ...  # the torch.nn.Module that it was made from"
    elif "data.pkl" in members or re.match(_PICKLE, head):
        what, restore = "a PyTorch or pickle file", f"model.load_state_dict(torch.load({str(path)!r}))"
    elif re.match(_SAFETENSORS, head, re.DOTALL):
        what, restore = "a file of weights", f"model.load_state_dict(safetensors.torch.load_file({str(path)!r}))"
    else:
        return False
    reason = "describes no graph" if "weights" in what else "irc never runs"
    raise ModelError(f"{path} is {what}, which {reason}. Export the model:\n{_EXPORT.format(restore=restore)}")
