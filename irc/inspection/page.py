"""The page of `irc inspect --html`: one file that loads nothing."""

from __future__ import annotations

import base64
import hashlib
import json
import string
from importlib import resources

from irc.inspection.findings import Findings
from irc.inspection.page_data import page_data

_SCRIPTS = ("model", "layout", "scene", "drawing", "camera", "panel", "main")
"""Each uses only those before it, until the page has loaded."""


def render_page(found: Findings) -> str:
    def read(name: str) -> str:
        return resources.files("irc.inspection").joinpath("templates", name).read_text("utf-8")

    script = "\n".join(['"use strict";', *(read(f"{name}.js") for name in _SCRIPTS)])
    return string.Template(read("page.html")).substitute(
        style=read("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<` in it, no name can close the element that holds the data.
        data=json.dumps(page_data(found), separators=(",", ":")).replace("<", "\\u003c"),
    )
