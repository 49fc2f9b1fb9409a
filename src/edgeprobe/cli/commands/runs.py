"""The commands that make, analyse and compare run folders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rich_click as click

from edgeprobe.api import results, runs
from edgeprobe.cli import printing
from edgeprobe.cli.options import (
    ANALYSIS,
    CAPTURE,
    DEVICE,
    FOLDER,
    FOLDERS,
    FORCE,
    JSON,
    LOGS,
    MODEL,
    MODEL_NAME,
    PATH,
    READING,
    VERBOSE,
    Flags,
    flag,
    switch,
)
from edgeprobe.errors import EdgeprobeError


@Flags(
    out=flag("The folder to write.", "DIR", PATH, default="edgeprobe-demo"),
    tasks=flag("How many tasks to generate.", None, click.IntRange(1, 10_000), default=32),
    model=MODEL_NAME(default="HuggingFaceTB/SmolLM2-135M-Instruct"),
    indirect=switch("Tasks with computed values, control flow and decoys."),
    no_shortcuts=switch("Such tasks, on which no comparison of texts beats chance."),
)
@MODEL
@ANALYSIS
@VERBOSE
@FORCE
def demo(out: Path, template_arg: dict[str, Any], verbose: bool, **flags: Any) -> None:
    """Run every experiment on the built-in shop, whose agent provides the true edges."""
    printing.summary(runs.demo(out=out, template_args=template_arg, **flags), out, verbose)


@LOGS
@CAPTURE
@READING
@MODEL
@ANALYSIS
@VERBOSE
@FORCE
def run(**flags: Any) -> None:
    """Capture, analyze and report. Started again, it goes on from what is stored."""
    _start(analyzes=True, **flags)


@LOGS
@CAPTURE
@READING
@MODEL
@ANALYSIS
@FORCE
def capture(**flags: Any) -> None:
    """Store the residuals of every call, and stop."""
    _start(analyzes=False, **flags)


@FOLDER
@FORCE
def merge(folder: Path, force: bool) -> None:
    """Check the parts that --shard wrote, and join them into one run."""
    calls = len(runs.merge(folder, force=force).call_numbers)
    printing.say(f"{folder} holds all {calls:,} calls, ready for `edgeprobe analyze`")


@FOLDER
@Flags(device=DEVICE)
@ANALYSIS
@VERBOSE
@FORCE
def analyze(folder: Path, verbose: bool, **flags: Any) -> None:
    """Run the experiments on stored residuals. Flags default to those that the capture had."""
    printing.summary(results.analyze(folder, **flags), folder, verbose)


@FOLDER
@VERBOSE
@FORCE
def report(folder: Path, verbose: bool, force: bool) -> None:
    """Redraw the page, the figures and the tables from saved results."""
    printing.summary(results.report(folder, force=force), folder, verbose)


@FOLDERS(help="Analysed run folders.")
@Flags(out=flag("The folder to write.", "DIR", PATH, default="edgeprobe-comparison"))
@Flags(device=DEVICE, json=JSON)
@FORCE
def compare(folders: Sequence[Path], out: Path, device: str, json: bool, force: bool) -> None:
    """Set seeds, models and benchmarks side by side, and transfer probes between them."""
    comparison = results.compare(folders, out=out, device=device, force=force)
    if json:
        printing.as_json(comparison)
    else:
        printing.comparison(comparison, out)


def _start(
    out: Path | None,
    shard: str | None,
    dry_run: bool,
    show: str | None,
    force: bool,
    template_arg: dict[str, Any],
    analyzes: bool,
    verbose: bool = False,
    **flags: Any,
) -> None:
    """Call the function that the flags of `run` or `capture` ask for, and print what it gives."""
    flags["template_args"] = template_arg
    if dry_run or show is not None:
        printing.preview(runs.dry_run(out=out, show=show, **flags))
    elif out is None:
        raise EdgeprobeError("Name the run folder with --out, or look first with --dry-run.")
    elif analyzes and shard is None:
        printing.summary(runs.run(out=out, force=force, **flags), out, verbose)
    else:
        stored = runs.capture(out=out, shard=shard, force=force, **flags)
        printing.say(f"The residuals are stored in {stored.folder}")
        if shard:
            printing.say("Once all the parts are there, `edgeprobe merge` joins them.")
