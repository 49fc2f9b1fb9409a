"""Reading logs without making a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from edgeprobe import pipeline
from edgeprobe.graphs.oracles import Oracle
from edgeprobe.graphs.summary import GraphSummary, summarise
from edgeprobe.logs.corpus import GivenEdges, GivenTools, Logs, require_calls
from edgeprobe.logs.protocol import LogFormat
from edgeprobe.logs.task_choice import GivenTasks
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.models.choice import Model, ModelChoice, TemplateChoice, Tokenizer
from edgeprobe.report.evidence import SummaryOfLogs
from edgeprobe.results.decoded import Decoded
from edgeprobe.results.files import write_json
from edgeprobe.settings import Settings
from edgeprobe.store.identity import identify
from edgeprobe.store.layout import DECODED
from edgeprobe.store.result_folder import ResultFolder
from edgeprobe.utils.files import StrPath
from edgeprobe.utils.progress import log


def graph(
    logs: Logs,
    *,
    oracle: str | Oracle | None = None,
    against: str | Oracle | None = None,
    id_keys: str | Sequence[str] | None = None,
    tools: GivenTools = None,
    edges: GivenEdges = None,
    tasks: GivenTasks = None,
    limit: int | None = None,
    format: str | LogFormat | None = None,
    skip_bad: bool = False,
    show_secrets: bool = False,
) -> GraphSummary:
    """Find each trajectory's edges with an oracle, and count them. No model is loaded.

    Args:
        logs: Paths, or conversations, as for `run`.
        oracle: A name, or your own function. None takes "origin", or "provided" for plans and
            with `edges`.
        against: Another oracle, with which the `agreement` is measured.
        id_keys: Patterns of the keys that the "typed" oracle takes for ids.

    Returns:
        What `graph --json` prints, with no credential masked.

    Example:
        >>> graph("log.json")["graphs"][0]["edges"]
    """
    keys = Settings().changed(id_keys=id_keys).id_keys
    given = logs, tools, edges, limit, format, skip_bad, tasks
    with pipeline.reading(*given, show_secrets=show_secrets) as corpus:
        summary = summarise(corpus, oracle or corpus.oracle, keys, against)
        pipeline.show_notes(corpus)
        return cast(GraphSummary, SummaryOfLogs(summary, corpus.trajectories))


def convert(
    logs: Logs,
    *,
    out: StrPath,
    tools: GivenTools = None,
    edges: GivenEdges = None,
    tasks: GivenTasks = None,
    limit: int | None = None,
    format: str | LogFormat | None = None,
    skip_bad: bool = False,
    force: bool = False,
    show_secrets: bool = False,
) -> list[Trajectory]:
    """Write logs in edgeprobe's own format, and return their trajectories.

    Args:
        logs: Paths, or conversations, as for `run`.
        out: The JSON Lines file to write. A name that ends in ".gz" gives a compressed one.
        force: Replace a file that `convert` did not write from these logs.

    Example:
        >>> [len(trajectory.steps()) for trajectory in convert("logs/", out="all.jsonl")]
    """
    given = logs, tools, edges, limit, format, skip_bad, tasks
    with pipeline.reading(
        *given, out=out, out_is_file=True, force=force, show_secrets=show_secrets
    ) as corpus:
        pipeline.convert(corpus, Path(out))
        return list(corpus.trajectories)


def decode(
    logs: Logs,
    *,
    probe: StrPath,
    out: StrPath | None = None,
    threshold: float | None = None,
    model: "Model | None" = None,
    tokenizer: "Tokenizer | None" = None,
    chat_template: StrPath | None = None,
    device: str = "auto",
    dtype: str = "auto",
    tools: GivenTools = None,
    edges: GivenEdges = None,
    tasks: GivenTasks = None,
    limit: int | None = None,
    format: str | LogFormat | None = None,
    skip_bad: bool = False,
    force: bool = False,
    show_secrets: bool = False,
) -> Decoded:
    """Read the graphs of new logs with a saved probe. The folder `out` gets a page of them.

    Example:
        >>> decode("new.json", probe="runs/a/probe.json")["graphs"][0]["edges"]
    """
    given = logs, tools, edges, limit, format, skip_bad, tasks
    with pipeline.reading(*given, out=out, force=force, show_secrets=show_secrets) as corpus:
        pipeline.show_notes(corpus)
        require_calls(corpus)
        folder = ResultFolder(Path(out), DECODED, identify(corpus.trajectories)) if out else None

        from edgeprobe.attribution.decode import decode_corpus
        from edgeprobe.attribution.decoder import Decoder

        choice = ModelChoice(model, device, dtype, TemplateChoice(chat_template), tokenizer)
        decoded = decode_corpus(corpus, Decoder(Path(probe), choice, threshold))
        if folder:
            from edgeprobe.report.decoded import write_decoded

            with folder.saving():
                write_json(folder.results, decoded)
                page = write_decoded(folder.folder, decoded, corpus.trajectories, corpus.oracle)
            log.info("Report: %s", page)
        return decoded
