"""The page templates, with every value escaped."""

import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from edgeprobe.report.explorer import Explorer
from edgeprobe.report.glossary import TERMS, terms_in, with_terms
from edgeprobe.report.table import Number, show
from edgeprobe.utils.text import printable

# What draws a conversation, on the page of `explain` and in a run's explorer.
CONVERSATION_SCRIPTS = (
    "elements.js",
    "styles.js",
    "diffs.js",
    "texts.js",
    "calls.js",
    "conversation.js",
)


def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("edgeprobe.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["show"] = show
    environment.filters["lines"] = lambda text: "\n".join(map(printable, text.split("\n")))
    environment.filters["terms"] = with_terms
    environment.filters["slug"] = lambda name: re.sub(r"\W+", "-", name.lower())
    environment.tests["bounded"] = lambda cell: isinstance(cell, Number) and "[" in str(cell)
    environment.globals |= {"set": set, "terms_in": terms_in, "glossary": TERMS, "asset": asset}
    return environment


def render_page(
    template: str, title: str, lead: list[str], explorer: Explorer | None, **fields: object
) -> str:
    """Return a whole page. `template` extends page.html."""
    names = (*CONVERSATION_SCRIPTS, "arcs.js", "explorer.js") if explorer else ()
    common = {"title": title, "lead": lead, "explorer": explorer}
    return templates().get_template(template).render(scripts("page.js", *names), **common, **fields)


def scripts(*names: str) -> dict[str, str]:
    """Return a page's one `script`, and the `digest` by which its policy allows no other."""
    script = "\n".join(['"use strict";', *map(asset, names)])
    return {"script": script, "digest": b64encode(sha256(script.encode()).digest()).decode()}


def asset(name: str) -> str:
    return files("edgeprobe.report").joinpath("assets", name).read_text(encoding="utf-8")
