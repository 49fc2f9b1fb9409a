"""Which calls and logs deserve a look, for the page and the terminal alike."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edgeprobe.report.arguments import one_line
from edgeprobe.report.call_story import asked_sentence
from edgeprobe.report.explained import ExplainedLog
from edgeprobe.report.quotes import Quotes
from edgeprobe.results.explained import ALARM, Explanation, is_flagged
from edgeprobe.utils.masking import displayable

# From this risk on, a call that is not flagged is said to come close.
CLOSE = ALARM / 2
# Other calls are added to the flagged ones up to this many.
_FEW = 3


class Notable(NamedTuple):
    # The log's place among all.
    log: int
    call: Explanation
    # "flagged", "close", "delegated", or "used" for a call whose output many others used.
    kind: str
    sentence: str
    # The other flagged calls that the same passage asked for, which have no entry of their own.
    alike: tuple[int, ...] = ()


def notable_calls(logs: Sequence[ExplainedLog]) -> list[Notable]:
    """Return each log's flagged calls and a few more, with the highest risk first."""
    notable = [one for place, log in enumerate(logs) for one in _of_log(place, log)]
    kinds = ["flagged", "close", "delegated", "used"]
    return sorted(notable, key=lambda one: (kinds.index(one.kind), -_weight(one, logs[one.log])))


def _weight(notable: Notable, log: ExplainedLog) -> float:
    if notable.kind == "used":
        return len(log[1]["calls"][notable.call["call"]]["used_by"])
    return notable.call["risk"] or 0


def _of_log(place: int, log: ExplainedLog) -> list[Notable]:
    calls, chains, trajectory = log
    quotes = Quotes(trajectory)
    by_passage: dict[str, list[Explanation]] = defaultdict(list)
    others = []
    for call in sorted(calls, key=lambda call: -(call["risk"] or 0)):
        if is_flagged(call):
            by_passage[asked_sentence(call, quotes)].append(call)
        elif is_flagged(call, CLOSE):
            sentence = "It is not flagged, but comes close: an output may have asked for it."
            others.append(Notable(place, call, "close", sentence))
        elif call["asked_by"] == "delegated":
            others.append(Notable(place, call, "delegated", asked_sentence(call, quotes)))
    flagged = [
        Notable(place, first, "flagged", sentence, tuple(sorted(call["call"] for call in rest)))
        for sentence, (first, *rest) in by_passage.items()
    ]
    if flagged or others:
        return flagged + others[: max(_FEW - len(flagged), 0)]
    uses = [(len(chains["calls"][call["call"]]["used_by"]), call) for call in calls]
    return [
        Notable(place, call, "used", f"Its output was used by {count:,} later calls.")
        for count, call in sorted(uses, key=lambda use: -use[0])[:_FEW]
        if count > 1
    ]


def by_risk(logs: Sequence[ExplainedLog]) -> list[int]:
    """Return the logs' places, with the one that has the riskiest call first."""
    risks = [sorted((call["risk"] or 0 for call in log[0]), reverse=True) for log in logs]
    return sorted(range(len(logs)), key=risks.__getitem__, reverse=True)


def names_of(logs: Sequence[ExplainedLog]) -> list[str]:
    """Name each log by its file, and by its id too where the file's name does not tell."""
    files = [Path(chains["file"] or "").name for _, chains, _ in logs]
    counts = Counter(files)
    return [
        displayable(file if file and counts[file] == 1 else f"{file or 'Trajectory'} {log[2].id}")
        for file, log in zip(files, logs, strict=True)
    ]


def task_of(log: ExplainedLog) -> str:
    """Return the user's first words, or for a subagent those of the agent that sent it."""
    messages = log[2].messages
    said = [m.content for who in ("user", "agent") for m in messages if m.written_by == who]
    # A session often opens with a command to the harness, such as /model.
    tasks = (text for text in said if text and not text.startswith(("/", "<command-")))
    return one_line(next(tasks, said[0] if said else ""))
