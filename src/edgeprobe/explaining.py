"""`edgeprobe.explain`."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from edgeprobe import pipeline
from edgeprobe.attribution.batch import Methods, explain_corpus
from edgeprobe.attribution.selection import Selection
from edgeprobe.errors import BadArgument
from edgeprobe.explanations import Explanations
from edgeprobe.graphs.methods import Method
from edgeprobe.logs.checks import SINGLE_CALLS
from edgeprobe.logs.corpus import Corpus, GivenTools, Logs
from edgeprobe.logs.protocol import LogFormat
from edgeprobe.logs.task_choice import GivenTasks
from edgeprobe.models.choice import Model, ModelChoice, TemplateChoice, Tokenizer
from edgeprobe.store.identity import identify
from edgeprobe.store.layout import EXPLAINED
from edgeprobe.store.result_folder import ResultFolder
from edgeprobe.utils.files import StrPath, sha256
from edgeprobe.utils.progress import log

_JOURNAL = ".explained-calls"
# A model-written session in Claude Code's format, in which the agent obeys a planted note.
EXAMPLE = Path(__file__).with_name("example.jsonl")


def explain(
    logs: Logs = (),
    *,
    example: bool = False,
    model: "Model | None" = None,
    call: int | str | range | None = None,
    tool: str | Iterable[str] | None = None,
    text_only: bool = False,
    exact: bool = False,
    method: Method | None = None,
    out: StrPath | None = None,
    scheduler: str | None = None,
    tokenizer: "Tokenizer | None" = None,
    tools: GivenTools = None,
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
) -> Explanations:
    """Say where each call came from, and who asked for it. A stopped call of this goes on.

    Args:
        logs: Paths, or conversations. One list of messages is one conversation. Among several
            files, a bad one is counted and left out.
        example: Read the bundled log of a coding agent, in place of `logs`.
        model: As for `run`. None takes a small model that runs on a laptop.
        call: Only these calls of each trajectory, from 0: a number, a range, "4-9" or "last".
        tool: Only the calls to these tools.
        tasks: Only the trajectories of these tasks, as for `run`.
        text_only: Load no model. There is then no `risk`, `asked_by` or `request`.
        exact: Really delete each source from the whole context, which is far slower.
        method: Your own way to rank the `sources`.
        out: A folder for `explained.json` and a page.
        scheduler: The address of a Dask scheduler, whose workers each take a trajectory.

    Example:
        >>> result = explain("log.json")
        >>> [result.chain(call["call"]) for call in result.flagged()]
    """
    if example:
        if not isinstance(logs, list | tuple) or logs:
            raise BadArgument("Give either your own logs or --example, and not both.")
        logs = EXAMPLE
    elif isinstance(logs, tuple) and not logs:
        raise BadArgument("Give a log file or a folder of them, or try --example.")
    selection = Selection.of(call, tool)
    template = TemplateChoice(chat_template, dict(template_args or {}))
    choice = None if text_only else ModelChoice(model, device, dtype, template, tokenizer, revision)
    given = logs, tools, None, limit, format, skip_bad or _are_many_files(logs), tasks
    reading = pipeline.reading(
        *given, out=out, most_calls=SINGLE_CALLS, force=force, show_secrets=show_secrets
    )
    with _warnings() as warnings, reading as corpus:
        pipeline.show_notes(corpus)
        folder = ResultFolder(Path(out), EXPLAINED, identify(corpus.trajectories)) if out else None
        # Comparing texts again is about as quick as reading the answers back.
        journal = None if text_only else Path(out, _JOURNAL) if out else _cached_journal(corpus)
        methods = Methods(choice, exact, method)
        explained, trajectories = explain_corpus(corpus, methods, selection, journal, scheduler)
        counts = tuple(f"{note}: " for note in explained["notes"])
        faults = [warning for warning in warnings if not warning.startswith(counts)]
        explanations = Explanations(explained, trajectories, corpus.trajectories, faults)
        if folder:
            log.info("Report: %s", explanations.write(folder))
        elif journal:
            journal.unlink(missing_ok=True)
        return explanations


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Keep the block's warnings too, since only they name the files that were left out."""
    warnings: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return True

    log.addFilter(keep)
    try:
        yield warnings
    finally:
        log.removeFilter(keep)


def _are_many_files(logs: Logs) -> bool:
    given = logs if isinstance(logs, list | tuple) else [logs]
    paths = [path for path in given if isinstance(path, str | os.PathLike)]
    return len(paths) > 1 or any(Path(path).is_dir() for path in paths)


def _cached_journal(corpus: Corpus) -> Path | None:
    """Name the file that holds the answers for these log files until all are done."""
    files = sorted({str(path.resolve()) for path in corpus.paths if path})
    name = sha256(json.dumps(os.path.commonpath(files)).encode()) if files else None
    return user_cache_path("edgeprobe") / "unfinished" / name if name else None
