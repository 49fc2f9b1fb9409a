"""The commands that make, analyse and compare run folders."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import rich_click as click

from edgeprobe import api, pipeline
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.agents.shop.indirect import indirect_corpus
from edgeprobe.agents.shop.no_shortcuts import no_shortcut_corpus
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
from edgeprobe.logs.corpus import Corpus
from edgeprobe.models.choice import ModelChoice, TemplateChoice
from edgeprobe.options import AnalysisOptions, chosen_experiments
from edgeprobe.store.merge import merge_parts
from edgeprobe.utils.output import output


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
def demo(out: Path, tasks: int, indirect: bool, no_shortcuts: bool, **flags: Any) -> None:
    """Run every experiment on the built-in shop, whose agent provides the true edges."""
    generate = no_shortcut_corpus if no_shortcuts else indirect_corpus if indirect else shop_corpus
    corpus = Corpus(generate(tasks), oracle="provided")
    with output(out, force=flags["force"]):
        results = pipeline.run(corpus, _model(flags), out, **ANALYSIS.of(flags))
    printing.summary(results, out, flags["verbose"])


@LOGS
@CAPTURE
@READING
@MODEL
@ANALYSIS
@VERBOSE
@FORCE
def run(**flags: Any) -> None:
    """Capture, analyze and report. Started again, it goes on from what is stored."""
    _start(flags, analyzes=not flags["shard"])


@LOGS
@CAPTURE
@READING
@MODEL
@ANALYSIS
@FORCE
def capture(**flags: Any) -> None:
    """Store the residuals of every call, and stop."""
    _start(flags, analyzes=False)


@FOLDER
@FORCE
def merge(folder: Path, force: bool) -> None:
    """Check the parts that --shard wrote, and join them into one run."""
    calls = len(merge_parts(folder, force).call_numbers)
    printing.say(f"{folder} holds all {calls:,} calls, ready for `edgeprobe analyze`")


@FOLDER
@Flags(device=DEVICE)
@ANALYSIS
@VERBOSE
@FORCE
def analyze(folder: Path, verbose: bool, **flags: Any) -> None:
    """Run the experiments on stored residuals. Flags default to those that the capture had."""
    printing.summary(api.analyze(folder, **flags), folder, verbose)


@FOLDER
@VERBOSE
@FORCE
def report(folder: Path, verbose: bool, force: bool) -> None:
    """Redraw the page, the figures and the tables from saved results."""
    with pipeline.using_runs([folder], folder, force):
        printing.summary(pipeline.report(folder), folder, verbose)


@FOLDERS(help="Analysed run folders.")
@Flags(out=flag("The folder to write.", "DIR", PATH, default="edgeprobe-comparison"))
@Flags(device=DEVICE, json=JSON)
@FORCE
def compare(folders: Sequence[Path], out: Path, device: str, json: bool, force: bool) -> None:
    """Set seeds, models and benchmarks side by side, and transfer probes between them."""
    comparison = api.compare(folders, out=out, device=device, force=force)
    if json:
        printing.as_json(comparison)
    else:
        printing.comparison(comparison, out)


def _model(flags: Mapping[str, Any]) -> ModelChoice:
    template = TemplateChoice(flags["chat_template"], flags["template_arg"])
    return ModelChoice(
        flags["model"], flags["device"], flags["dtype"], template, revision=flags["revision"]
    )


def _start(flags: Mapping[str, Any], *, analyzes: bool) -> None:
    out, part, show = flags["out"], flags["shard"], flags["show"]
    is_dry = flags["dry_run"] or show is not None
    if out is None and not is_dry:
        raise EdgeprobeError("Name the run folder with --out, or look first with --dry-run.")
    model, options = _model(flags), cast(AnalysisOptions, ANALYSIS.of(flags))
    with pipeline.reading(
        flags["logs"], **READING.of(flags), out=None if is_dry else out, force=flags["force"]
    ) as corpus:
        if is_dry:
            _preview(corpus, model, options, show, out)
        elif analyzes:
            printing.summary(pipeline.run(corpus, model, out, **options), out, flags["verbose"])
        else:
            folder = pipeline.capture(corpus, model, out, part, **options)
            printing.say(f"The residuals are stored in {folder}")
            if part:
                printing.say(f"Once all {part.of} parts are there, `edgeprobe merge` joins them.")


def _preview(
    corpus: Corpus, model: ModelChoice, options: AnalysisOptions, show: str | None, out: Path | None
) -> None:
    settings, graphs = pipeline.checked(corpus, options, out)
    if graphs is None:
        raise EdgeprobeError(
            f"A dry run cannot find the edges of the oracle {settings.oracle}. "
            "Give it another with --oracle."
        )

    from edgeprobe.experiments.preview import preview

    twice = "random_init" in chosen_experiments(options)
    printing.preview(preview(corpus, model, settings, graphs, show), random_init=twice)
