"""The commands."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from edgeprobe import api, pipeline, store
from edgeprobe import fetch as downloads
from edgeprobe.agents import environments
from edgeprobe.cli import printing
from edgeprobe.cli.options import (
    ANALYSIS,
    MODEL,
    PREVIEW,
    READING,
    SAMPLING,
    SETTINGS,
    SHARD,
    STAGE,
    SUBJECT,
    Device,
    Folder,
    Json,
    Logs,
    Model,
    Out,
    take_corpus,
    take_model,
    take_part,
    take_template_arguments,
    with_flags,
)
from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.summary import summarise
from edgeprobe.merge import merge_parts
from edgeprobe.readers import Corpus
from edgeprobe.results import read_results
from edgeprobe.settings import Settings, choose_experiments
from edgeprobe.shop import shop_corpus
from edgeprobe.shop.indirect import indirect_corpus

app = Typer(
    help="Does a language model's residual stream hold an agent's tool-call dependency graph?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


RunFolder = Annotated[Path | None, Option("--out", metavar="DIR", help="The run folder to write.")]


@app.command()
@with_flags(MODEL, ANALYSIS)
def demo(
    out: Out = Path("edgeprobe-demo"),
    tasks: Annotated[int, Option(min=1, max=10_000, help="How many tasks to generate.")] = 32,
    model: Model = "HuggingFaceTB/SmolLM2-135M-Instruct",
    indirect: Annotated[
        bool, Option("--indirect", help="Tasks with computed values, control flow and decoys.")
    ] = False,
    **options: Any,
) -> None:
    """The main job on the built-in shop, whose agent provides the true edges."""
    corpus = Corpus((indirect_corpus if indirect else shop_corpus)(tasks), oracle="provided")
    choice = take_model(model, options)
    printing.summary(pipeline.run(corpus, choice, out, **options), out)


@app.command()
@with_flags(READING)
def graph(
    logs: Logs,
    oracle: Annotated[str | None, Option(help=SETTINGS["oracle"][1], show_default="value")] = None,
    against: Annotated[
        str | None, Option(help="Another oracle, to measure agreement with.")
    ] = None,
    id_keys: Annotated[str | None, Option(help=SETTINGS["id_keys"][1])] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Print the oracle's graphs and counts. Loads no model."""
    keys, corpus = Settings().changed(id_keys=id_keys).id_keys, take_corpus(logs, options)
    found = summarise(corpus, oracle or corpus.oracle, keys, against)
    pipeline.show_notes(corpus)
    if as_json:
        print(json.dumps(found))
    else:
        printing.graphs(found)


@app.command()
@with_flags(READING)
def convert(
    logs: Logs,
    out: Annotated[Path, Option(metavar="FILE", help="The JSON Lines file to write.")],
    **options: Any,
) -> None:
    """Write logs in edgeprobe's own format."""
    corpus = take_corpus(logs, options)
    pipeline.convert(corpus, out)
    printing.say(f"{len(corpus.trajectories):,} trajectories are in {out}")


@app.command()
@with_flags(READING, MODEL, PREVIEW, ANALYSIS, SHARD)
def run(logs: Logs, model: Model, out: RunFolder = None, **options: Any) -> None:
    """The main job: capture, analyze and report. Started again, it goes on from what is stored."""
    if options["shard"] is not None:
        capture(logs, model, out, **options)
        return
    del options["shard"]
    if folder := _folder_or_preview(logs, model, out, options):
        corpus, choice = take_corpus(logs, options), take_model(model, options)
        printing.summary(pipeline.run(corpus, choice, folder, **options), folder)


@app.command()
@with_flags(READING, MODEL, PREVIEW, ANALYSIS, SHARD)
def capture(logs: Logs, model: Model, out: RunFolder = None, **options: Any) -> None:
    """Store the residuals of every call, and stop."""
    part = take_part(options)
    if folder := _folder_or_preview(logs, model, out, options):
        corpus, choice = take_corpus(logs, options), take_model(model, options)
        stored = pipeline.capture(corpus, choice, folder, part=part, **options)
        printing.say(f"The residuals are stored in {stored}")
        if part:
            printing.say(f"Once all {part.of} parts are there, `edgeprobe merge` joins them.")


@app.command()
def merge(folder: Folder) -> None:
    """Check the parts that --shard wrote, and join them into one run."""
    calls = len(merge_parts(folder).call_numbers)
    printing.say(f"{folder} holds all {calls:,} calls, ready for `edgeprobe analyze`")


def _folder_or_preview(
    logs: list[Path], model: str, out: Path | None, options: dict[str, Any]
) -> Path | None:
    """The folder to run in. A dry run has none, and is done here."""
    is_dry, show = options.pop("dry_run"), options.pop("show")
    if is_dry or show is not None:
        del options["scheduler"]
        corpus, choice = take_corpus(logs, options), take_model(model, options)
        twice = "random_init" in choose_experiments(options["only"], options["skip"])
        printing.preview(pipeline.dry_run(corpus, choice, show, **options), random_init=twice)
        return None
    if out is None:
        raise EdgeprobeError("Name the run folder with --out, or look first with --dry-run.")
    return out


@app.command()
@with_flags(ANALYSIS)
def analyze(folder: Folder, **options: Any) -> None:
    """Run the experiments on stored residuals. Flags default to those that the capture had."""
    printing.summary(api.analyze(folder, **options), folder)


@app.command()
def report(folder: Folder) -> None:
    """Redraw the page, the figures and the tables from saved results."""
    from edgeprobe.report.job import write_report

    results = read_results(folder)
    with store.writing(folder):
        write_report(folder)
    printing.summary(results, folder)


@app.command()
def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Analysed run folders.")],
    out: Out = Path("edgeprobe-comparison"),
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Set seeds, models and benchmarks side by side, and transfer probes between them."""
    comparison = api.compare(folders, out=out, device=device)
    if as_json:
        print(json.dumps(comparison))
    else:
        printing.comparison(comparison, out)


@app.command()
@with_flags(STAGE, SAMPLING, MODEL)
def rollout(
    environment: Annotated[
        str, Argument(metavar="ENV", help=f"{', '.join(environments.NAMES)}, or module:Class.")
    ],
    model: Model,
    out: Annotated[Path, Option(metavar="FILE", help="The JSON Lines file to write.")],
    limit: Annotated[int | None, Option(metavar="N", help="Run only the first N tasks.")] = None,
    user_model: Annotated[
        str | None,
        Option(metavar="NAME_OR_DIR", help="The simulated user.", show_default="the agent's model"),
    ] = None,
    device: Device = "auto",
    **options: Any,
) -> None:
    """Run an agent and write its trajectories. Started again, it goes on from what is saved."""
    options |= {"template_args": take_template_arguments(options), "user_model": user_model}
    found = api.rollout(environment, model=model, out=out, limit=limit, device=device, **options)
    printing.rollout(found, out)


@app.command()
@with_flags(SUBJECT, STAGE)
def perturb(
    folder: Folder,
    live: Annotated[
        str | None,
        Option(metavar="ENV", help="Replay the run's rollout there, and let the agent go on."),
    ] = None,
    kinds: Annotated[
        str, Option(help="Of none, swap, flip, replace and empty.", show_default="all")
    ] = "",
    limit: Annotated[int | None, Option(metavar="N", help="Only the first N trajectories.")] = None,
    **options: Any,
) -> None:
    """Change each trajectory's median output, and see how far the decoded graph moves."""
    results = api.perturb(folder, live=live, kinds=kinds, limit=limit, **options)
    printing.interventions(results, folder, "counterfactual")


@app.command()
@with_flags(SUBJECT)
def patch(
    folders: Annotated[
        list[Path],
        Argument(metavar="DIR...", help="Runs of one model. The first gets the results."),
    ],
    oracle: Annotated[
        str | None, Option(help=SETTINGS["oracle"][1], show_default="the run's")
    ] = None,
    limit: Annotated[
        int, Option(metavar="N", help="Patch at most N minimal pairs, drawn at random.")
    ] = 200,
    steering_tasks: Annotated[
        int, Option(metavar="N", help="For the steering map. 0 skips it.")
    ] = 32,
    **options: Any,
) -> None:
    """Patch activations between minimal pairs, and map where the choice of source can be moved."""
    results = api.patch(
        *folders, oracle=oracle, limit=limit, steering_tasks=steering_tasks, **options
    )
    printing.interventions(results, folders[0], "patching", "steering")


@app.command()
@with_flags(READING)
def decode(
    logs: Logs,
    probe: Annotated[Path, Option(metavar="FILE", help="A run folder's probe.json.")],
    as_json: Json = False,
    mermaid: Annotated[bool, Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
    dot: Annotated[bool, Option("--dot", help="Print Graphviz's DOT.")] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write a page with the explorer there.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The least probability of an edge.", show_default="the probe's")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME_OR_DIR", help="The probe's model, if it has moved.")
    ] = None,
    chat_template: Annotated[
        Path | None, Option(metavar="FILE", help="The template file that its run had, if any.")
    ] = None,
    device: Device = "auto",
    dtype: Annotated[str, Option(help="auto, float32, bfloat16 or float16.")] = "auto",
    **options: Any,
) -> None:
    """Read new trajectories' graphs with a saved probe."""
    forms = [name for name, on in {"json": as_json, "mermaid": mermaid, "dot": dot}.items() if on]
    if len(forms) > 1:
        raise EdgeprobeError("Give one of --json, --mermaid and --dot.")
    options |= {"model": model, "chat_template": chat_template, "device": device, "dtype": dtype}
    found = api.decode(logs, probe=probe, out=out, threshold=threshold, **options)
    printing.decoded(found, [*forms, "table"][0])


@app.command()
def fetch(
    names: Annotated[
        list[str] | None, Argument(help=f"Any of {', '.join(downloads.DOWNLOADS)}.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="In place of the user's cache.")] = None,
    source: Annotated[str | None, Option(metavar="URL", help="A mirror.")] = None,
) -> None:
    """Download public data sets, by default τ-bench's recorded runs, and print their paths."""
    for path in downloads.fetch(names or [], out, source):
        print(path)
