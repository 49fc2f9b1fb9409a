"""Making a run folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from edgeprobe import pipeline
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.agents.shop.indirect import indirect_corpus
from edgeprobe.agents.shop.no_shortcuts import no_shortcut_corpus
from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.corpus import Corpus, GivenEdges, GivenTools, Logs
from edgeprobe.logs.protocol import LogFormat
from edgeprobe.logs.task_choice import GivenTasks
from edgeprobe.models.choice import Model, ModelChoice, TemplateChoice, Tokenizer
from edgeprobe.options import AnalysisOptions, chosen_experiments
from edgeprobe.results.run import Results
from edgeprobe.runs import Run
from edgeprobe.store.manifest import Part
from edgeprobe.store.merge import merge_parts
from edgeprobe.utils.files import StrPath
from edgeprobe.utils.masking import masking
from edgeprobe.utils.output import output

if TYPE_CHECKING:
    from edgeprobe.experiments.preview import Preview


def run(
    logs: Logs,
    *,
    model: Model,
    out: StrPath,
    tokenizer: "Tokenizer | None" = None,
    tools: GivenTools = None,
    edges: GivenEdges = None,
    tasks: GivenTasks = None,
    limit: int | None = None,
    format: str | LogFormat | None = None,
    skip_bad: bool = False,
    chat_template: StrPath | None = None,
    template_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    dtype: str = "auto",
    revision: str | None = None,
    force: bool = False,
    show_secrets: bool = False,
    **options: Unpack[AnalysisOptions],
) -> Results:
    """Capture a model's residuals on some logs, run the experiments, and write the report.

    Args:
        logs: Paths of files or folders, or conversations: lists of messages, or `Trajectory`s.
        model: A name on the hub, a folder, or a loaded model, which is left as it was.
        out: The run folder. The same call again goes on from what it holds.
        tokenizer: A loaded model's tokenizer.
        revision: A branch, tag or commit on the hub. A run that goes on keeps its own.
        tools: The agent's tool schemas, or a file of them.
        edges: Your own edges by trajectory id, or a file of them.
        tasks: Only these tasks: ids, ranges and patterns, as in "148,197", "0-119" or "Cross-*".
            `limit` counts among them.
        force: Replace another run in `out`, and files that edgeprobe did not write.
        show_secrets: Leave credentials unmasked in the report and in messages.

    Returns:
        What `results.json` holds.

    Example:
        >>> run("logs.json", model="ibm-granite/granite-4.0-350m", out="runs/a")["verdicts"]
    """
    template = TemplateChoice(chat_template, dict(template_args or {}))
    choice = ModelChoice(model, device, dtype, template, tokenizer, revision)
    given = logs, tools, edges, limit, format, skip_bad, tasks
    with pipeline.reading(*given, out=out, force=force, show_secrets=show_secrets) as corpus:
        return pipeline.run(corpus, choice, Path(out), **options)


def capture(
    logs: Logs,
    *,
    model: Model,
    out: StrPath,
    shard: str | None = None,
    tokenizer: "Tokenizer | None" = None,
    tools: GivenTools = None,
    edges: GivenEdges = None,
    tasks: GivenTasks = None,
    limit: int | None = None,
    format: str | LogFormat | None = None,
    skip_bad: bool = False,
    chat_template: StrPath | None = None,
    template_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    dtype: str = "auto",
    revision: str | None = None,
    force: bool = False,
    show_secrets: bool = False,
    **options: Unpack[AnalysisOptions],
) -> Run:
    """Store a model's residuals on some logs, as `run` does first, and stop.

    It takes the arguments of `run`. The options are stored, and `analyze` starts from them.

    Args:
        shard: "K/N" captures part K of N, counted from 1, into a folder within `out`.
            `merge` joins the parts.

    Returns:
        The stored run, or the part, as `open_run` gives it.

    Example:
        >>> capture("logs.json", model="ibm-granite/granite-4.0-350m", out="runs/a").residuals()
    """
    part = None if shard is None else Part.parse(shard)
    template = TemplateChoice(chat_template, dict(template_args or {}))
    choice = ModelChoice(model, device, dtype, template, tokenizer, revision)
    given = logs, tools, edges, limit, format, skip_bad, tasks
    with pipeline.reading(*given, out=out, force=force, show_secrets=show_secrets) as corpus:
        return Run(pipeline.capture(corpus, choice, Path(out), part, **options))


def merge(folder: StrPath, *, force: bool = False, show_secrets: bool = False) -> Run:
    """Check the parts that `capture` wrote with `shard`, and join them into one run.

    Nothing changes unless all the parts are whole and agree. They are then deleted.

    Args:
        folder: The `out` that each part was given.
        force: Replace another run in that folder.

    Example:
        >>> for shard in ("1/2", "2/2"):
        ...     capture("logs.json", model=name, out="runs/a", shard=shard)
        >>> merge("runs/a").calls()
    """
    with masking(show_secrets):
        merge_parts(Path(folder), force)
        return Run(folder)


def dry_run(
    logs: Logs,
    *,
    model: Model,
    out: StrPath | None = None,
    show: str | None = None,
    tools: GivenTools = None,
    edges: GivenEdges = None,
    tasks: GivenTasks = None,
    limit: int | None = None,
    format: str | LogFormat | None = None,
    skip_bad: bool = False,
    chat_template: StrPath | None = None,
    template_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    dtype: str = "auto",
    revision: str | None = None,
    **options: Unpack[AnalysisOptions],
) -> "Preview":
    """Say what `run` would do. It loads no weights, and only reads `out`."""
    template = TemplateChoice(chat_template, dict(template_args or {}))
    choice = ModelChoice(model, device, dtype, template, revision=revision)
    with pipeline.reading(logs, tools, edges, limit, format, skip_bad, tasks) as corpus:
        settings, graphs = pipeline.checked(corpus, options, Path(out) if out else None)
        if graphs is None:
            raise EdgeprobeError(
                f"A dry run cannot find the edges of the oracle {settings.oracle}. "
                "Give it another with --oracle."
            )

        from edgeprobe.experiments.preview import preview

        return preview(corpus, choice, settings, graphs, show, chosen_experiments(options))


def demo(
    *,
    model: Model,
    out: StrPath,
    tasks: int,
    indirect: bool = False,
    no_shortcuts: bool = False,
    chat_template: StrPath | None = None,
    template_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    dtype: str = "auto",
    revision: str | None = None,
    force: bool = False,
    **options: Unpack[AnalysisOptions],
) -> Results:
    """Do as `run` does on tasks of the built-in shop, whose agent provides the true edges."""
    generate = no_shortcut_corpus if no_shortcuts else indirect_corpus if indirect else shop_corpus
    corpus = Corpus(generate(tasks), oracle="provided")
    template = TemplateChoice(chat_template, dict(template_args or {}))
    choice = ModelChoice(model, device, dtype, template, revision=revision)
    with output(Path(out), force=force):
        return pipeline.run(corpus, choice, Path(out), **options)
