"""The commands that take or give logs, and make no run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rich_click as click

from edgeprobe import api, pipeline
from edgeprobe.cli import printing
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
from edgeprobe.graphs.summary import summarise
from edgeprobe.logs import downloads
from edgeprobe.settings import Settings


@LOGS
@Flags(
    oracle=ANALYSIS.flags["oracle"],
    against=flag("Another oracle, to measure agreement with."),
    id_keys=ANALYSIS.flags["id_keys"],
    json=JSON,
)
@READING
def graph(
    oracle: str | None, against: str | None, id_keys: str | None, json: bool, **flags: Any
) -> None:
    """Print the oracle's graphs and counts. Loads no model."""
    keys = Settings().changed(id_keys=id_keys).id_keys
    with pipeline.reading(**flags) as corpus:
        summary = summarise(corpus, oracle or corpus.oracle, keys, against)
        pipeline.show_notes(corpus)
        printing.graphs(summary, corpus.trajectories, json=json)


@LOGS
@Flags(out=OUT_FILE)
@READING
@FORCE
def convert(out: Path, **flags: Any) -> None:
    """Write logs in edgeprobe's own format."""
    with pipeline.reading(**flags, out=out, out_is_file=True) as corpus:
        pipeline.convert(corpus, out)
    printing.say(f"{len(corpus.trajectories):,} trajectories are in {out}")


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
    printing.decoded(api.decode(**flags), json=json, mermaid=mermaid, dot=dot)


@LOGS
@Flags(
    model=MODEL_NAME(show_default="granite-4.0-350m"),
    call=flag("Only this call of each trajectory, from 0.", "K", int),
    exact=switch("Really delete each source. Slower, and the reference."),
    json=JSON,
    out=flag("Also write a page there.", "DIR", PATH),
)
@Flags("Reading", **{name: given for name, given in READING.flags.items() if name != "edges"})
@MODEL
@FORCE
def explain(json: bool, template_arg: dict[str, Any], **flags: Any) -> None:
    """Say why each call was made: its sources, their passages, and who asked for it."""
    printing.explanations(api.explain(template_args=template_arg, **flags), json=json)


@click.argument("names", nargs=-1, help=f"Any of {', '.join(downloads.DOWNLOADS)}.")
@Flags(out=flag("In place of the user's cache.", "DIR", PATH), source=flag("A mirror.", "URL"))
@FORCE
def fetch(names: Sequence[str], out: Path | None, source: str | None, force: bool) -> None:
    """Download public data sets, by default τ-bench's recorded runs, and print their paths."""
    for path in downloads.fetch(names, out, source, force):
        print(path)
