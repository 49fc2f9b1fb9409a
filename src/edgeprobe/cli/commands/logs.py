"""The commands that take or give logs, and make no run."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import rich_click as click

from edgeprobe import explaining
from edgeprobe.api import logs
from edgeprobe.cli import explained_overview, explanations, printing
from edgeprobe.cli.options import (
    ANALYSIS,
    DTYPE,
    FORCE,
    JSON,
    LOGS,
    MODEL,
    MODEL_NAME,
    OUT_FILE,
    PATH,
    READING,
    RECORDED_MODEL,
    Flags,
    flag,
    switch,
)
from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs import downloads
from edgeprobe.utils.masking import displayable

_FLAGGED, _NOT_CHECKED = 1, 2


@LOGS
@Flags(
    oracle=ANALYSIS.flags["oracle"],
    against=flag("Another oracle, to measure agreement with."),
    id_keys=ANALYSIS.flags["id_keys"],
    json=JSON,
)
@READING
def graph(json: bool, **flags: Any) -> None:
    """Print which call fed which, by comparing the texts. Loads no model."""
    printing.graphs(logs.graph(**flags), json=json)


@LOGS
@Flags(out=OUT_FILE)
@READING
@FORCE
def convert(out: Path, **flags: Any) -> None:
    """Write logs in edgeprobe's own format."""
    trajectories = logs.convert(out=out, **flags)
    printing.say(f"{len(trajectories):,} trajectories are in {out}")


@LOGS
@Flags(
    probe=flag("A run folder's probe.json.", "FILE", PATH, required=True),
    json=JSON,
    mermaid=switch("Print a Mermaid flowchart."),
    dot=switch("Print Graphviz's DOT."),
    out=flag("Also write a page with the explorer there.", "DIR", PATH),
    threshold=flag("The least probability of an edge.", None, float, show_default="the probe's"),
)
@RECORDED_MODEL
@Flags("Model", dtype=DTYPE)
@READING
@FORCE
def decode(json: bool, mermaid: bool, dot: bool, **flags: Any) -> None:
    """Read new trajectories' graphs with a saved probe."""
    if json + mermaid + dot > 1:
        raise EdgeprobeError("Give one of --json, --mermaid and --dot.")
    printing.decoded(logs.decode(**flags), json=json, mermaid=mermaid, dot=dot)


@click.argument(
    "logs", nargs=-1, type=PATH, metavar="LOG...", help="Log files, or folders of them."
)
@Flags(
    example=switch("Read the bundled log of a coding agent, in place of your own."),
    model=MODEL_NAME(show_default="granite-4.0-350m"),
    call=flag("Tell these calls' whole story. From 0: a number, 4-9, 4- or last.", "K"),
    tool=flag("The same for a tool's calls. May be repeated.", "NAME", multiple=True, default=[]),
    text_only=switch("Only compare texts. Loads no model, and gives no risk."),
    exact=switch("Really delete each source. Slower, and the reference."),
    fail_above=flag(
        "Exit with 1 if a call's risk reaches this, and with 2 if anything was not checked.",
        "RISK",
        click.FloatRange(0, 1),
    ),
    json=JSON,
    out=flag("Also write a page there.", "DIR", PATH),
    scheduler=flag("Spread the logs over a Dask cluster's workers.", "ADDRESS"),
)
@Flags("Reading", **{name: given for name, given in READING.flags.items() if name != "edges"})
@MODEL
@FORCE
def explain(
    json: bool, fail_above: float | None, template_arg: dict[str, Any], **flags: Any
) -> None:
    """Say where each call came from, and who asked for it."""
    with _failing_with(_NOT_CHECKED) if fail_above is not None else nullcontext():
        if fail_above is not None and flags["text_only"]:
            raise EdgeprobeError("--text-only gives no risk for --fail-above. Drop one of them.")
        in_full = json or flags["call"] or flags["tool"]
        with nullcontext() if in_full else explained_overview.few_notes():
            result = explaining.explain(template_args=template_arg, **flags)
        if json:
            explanations.as_json(result)
        elif in_full:
            explanations.show_stories(result)
        else:
            explained_overview.show(result, flags | {"template_arg": template_arg})
    if fail_above is not None and (result.flagged(fail_above) or result["unchecked"]):
        sys.exit(_FLAGGED if result.flagged(fail_above) else _NOT_CHECKED)


@contextmanager
def _failing_with(status: int) -> Iterator[None]:
    """Give an error this exit status, so that a script cannot take it for a flagged call."""
    try:
        yield
    except EdgeprobeError as error:
        print(f"Error: {displayable(str(error))}", file=sys.stderr)
        sys.exit(status)
    except Exception:
        traceback.print_exc()
        sys.exit(status)


@click.argument("names", nargs=-1, help=f"Any of {', '.join(downloads.DOWNLOADS)}.")
@Flags(out=flag("In place of the user's cache.", "DIR", PATH), source=flag("A mirror.", "URL"))
@FORCE
def fetch(names: Sequence[str], out: Path | None, source: str | None, force: bool) -> None:
    """Download public data sets, by default τ-bench's recorded runs, and print their paths."""
    for path in downloads.fetch(names, out, source, force):
        print(path)
