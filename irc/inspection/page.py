"""The page of `irc inspect --html`: one file that loads nothing."""

from __future__ import annotations

import base64
import hashlib
import json
import string
from importlib import resources

from irc.frontends.module_outline import outline_of
from irc.inspection.drawing import draw
from irc.inspection.findings import Findings
from irc.inspection.summary import summary_rows, tally


def render_page(found: Findings) -> str:
    graphs = {"Source": draw(found.source, {gap.source for gap in found.unsupported})}
    if found.imported and found.optimised:
        graphs |= {"Imported": draw(outline_of(found.imported)), "Optimised": draw(outline_of(found.optimised))}
    data = {
        "title": found.path.resolve().name,
        "summary": list(summary_rows(found)),
        "graphs": graphs,
        "passes": [
            {
                "name": name,
                "change": effect.added.total() - effect.removed.total(),
                "removed": tally(effect.removed - effect.added),
                "added": tally(effect.added - effect.removed),
                "sources": list(effect.sources),
            }
            for name, effect in found.passes.items()
        ],
    }
    template, style, script = (
        resources.files("irc.inspection").joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    return string.Template(template).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<` in it, no name can close the element that holds the data.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
