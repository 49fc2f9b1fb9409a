"""The result of `explain` on one screen, however many logs and calls there are."""

import json
import logging
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from edgeprobe.explanations import Explanations
from edgeprobe.report.arguments import gist_of
from edgeprobe.report.explained import (
    ExplainedLog,
    by_log,
    caveat,
    counted_as,
    headline,
    unchecked_sentence,
)
from edgeprobe.report.notable import Notable, by_risk, names_of, notable_calls, task_of
from edgeprobe.results.explained import ChainedCall, chain_of, is_flagged
from edgeprobe.store.layout import REPORT
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.progress import log
from edgeprobe.utils.text import shorten

# With the notes, which may wrap, the whole stays within 30 lines.
_LINES, _NOTES = 24, 2
_NOTABLE, _SENTENCE_LINES, _CHAIN_WIDTH = 3, 2, 31
_WIDTHS = 60, 120
# The flags that a command needs again to give the same answer, with their defaults.
_REPEATED = {
    "text_only": False,
    "exact": False,
    "model": None,
    "revision": None,
    "dtype": "auto",
    "device": "auto",
    "chat_template": None,
    "format": None,
    "tools": None,
    "tasks": None,
    "limit": None,
    "skip_bad": False,
}


@contextmanager
def few_notes() -> Iterator[None]:
    """Show the block's first warnings, and count the others."""
    count = 0

    def is_shown(record: logging.LogRecord) -> bool:
        nonlocal count
        count += record.levelno >= logging.WARNING
        return record.levelno < logging.WARNING or count <= _NOTES

    # A handler's filter hides a warning only from the terminal, so the page still gets it.
    for handler in log.handlers:
        handler.addFilter(is_shown)
    try:
        yield
    finally:
        for handler in log.handlers:
            handler.removeFilter(is_shown)
        if count > _NOTES:
            log.warning("%s more. The page has all notes, and so does --json.", count - _NOTES)


def show(explanations: Explanations, flags: Mapping[str, Any]) -> None:
    """Print the overview. `flags` are those of the command, for the one that shows more."""
    console, explained = Console(soft_wrap=True), explanations.data
    width = min(max(console.width, _WIDTHS[0]), _WIDTHS[1])
    logs = list(by_log(explained, explanations.trajectories))
    names, notable = names_of(logs), notable_calls(logs)

    opening = f"{headline(explained['explanations'])} {unchecked_sentence(explained)}"
    if len(logs) == 1:
        task = task_of(logs[0])
        head = [Text.assemble((names[0], "bold"), f"  “{task}”" * bool(task))]
        head += _wrapped(opening, width, 3)
    else:
        head = _wrapped(f"{len(logs):,} logs. {opening}", width, 4)
    head += _calls_to_look_at(notable, names, width)

    place, first = notable[0][:2] if notable else (-1, explained["explanations"][-1])
    flags = {**flags, "skip_bad": bool(explained["unchecked"])}
    # In a file of several tasks, the call's number alone would name a call of each.
    if len({other.task for _, chains, other in logs if chains["file"] == first["file"]}) > 1:
        flags["tasks"] = logs[place][2].task
    commands = [
        f"One call's story: {_command(first['file'], first['call'], flags)}",
        f"Every call, on a page: {displayable(str(Path(flags['out'], REPORT)))}"
        if flags["out"]
        else "Every call, on a page: add --out DIR",
    ]
    foot = [Text(), *_wrapped(displayable(caveat(explained)), width, 3, "dim")]

    # A command is never cut, as it would then not run.
    room = _LINES - len(head) - len(foot) - sum(-(-len(line) // width) for line in commands) - 2
    rest = _last_calls(logs[0], room, width) if len(logs) == 1 else _ranked(logs, names, room)
    for line in [*head, *([Text(), *rest] if room > 0 else []), *foot]:
        line.truncate(width, overflow="ellipsis")
        console.print(line)
    console.print(*map(Text, commands), sep="\n")


def _wrapped(text: str, width: int, most: int, style: str = "", indent: str = "") -> list[Text]:
    lines = textwrap.wrap(text, width - len(indent), max_lines=most, placeholder="…")
    return [Text(indent + line, style) for line in lines]


def _calls_to_look_at(notable: Sequence[Notable], names: list[str], width: int) -> Iterator[Text]:
    shown = [one for one in notable if one.kind != "used"][:_NOTABLE] or notable[:_NOTABLE]
    if shown:
        yield Text()
        title = "Places to start" if shown[0].kind == "used" else "Calls to look at"
        unshown = sum(1 + len(one.alike) for one in notable[len(shown) :] if one.kind == "flagged")
        more = f" (the page has {unshown:,} more)" * bool(unshown)
        yield Text(f"{title}{more}:", "bold")
    for place, call, kind, sentence, alike in shown:
        name = f"{shorten(names[place], width // 3)}, " * (len(names) > 1)
        title = f"  {name}call {call['call']}" + f" (and {len(alike):,} like it)" * bool(alike)
        made = f" {displayable(call['tool'])}  {gist_of(call['arguments'], width)}"
        yield Text.assemble((title, "bold red" if kind == "flagged" else "bold"), made)
        yield from _wrapped(
            sentence, width, _SENTENCE_LINES * (1 + (len(shown) == 1)), indent="    "
        )


def _ranked(logs: Sequence[ExplainedLog], names: list[str], room: int) -> Iterator[Text]:
    has_risk = logs[0][0][0]["risk"] is not None
    some = f", {room} of {len(logs):,}" * (room < len(logs))
    yield Text(f"The logs{', riskiest first' * has_risk}{some}:", "bold")
    for place in by_risk(logs)[:room]:
        calls = logs[place][0]
        flagged = f", {sum(map(is_flagged, calls)):,} flagged" * has_risk
        yield Text(f"  {shorten(names[place], 44)}: {counted_as(len(calls), 'call')}{flagged}")


def _last_calls(one: ExplainedLog, room: int, width: int) -> Iterator[Text]:
    calls, chains, _ = one
    which = f"The last {room} calls" if room < len(calls) else "The calls"
    yield Text(f"{which}, each with the chain that led to it:", "bold")
    space = width - _CHAIN_WIDTH - 8
    for call in calls[-room:]:
        made = Text(f"{displayable(call['tool'])}  {gist_of(call['arguments'], space)}")
        made.truncate(space, overflow="ellipsis", pad=True)
        yield Text.assemble(f"{call['call']:>5} ", made, " ", _chain(chains["calls"], call["call"]))


def _chain(calls: list[ChainedCall], call: int) -> str:
    steps: list[object] = [
        link["kind"] if link["call"] is None else link["call"] for link in chain_of(calls, call)
    ]
    arrows = [f"← {step}" for step in steps]
    if len(" ".join(arrows)) > _CHAIN_WIDTH:
        arrows[2:-1] = ["← …"]
    return " ".join(arrows)


def _command(file: str | None, call: int, flags: Mapping[str, Any]) -> str:
    path = f"./{file}" if file and file.startswith("-") else file or "LOG"
    words = ["edgeprobe", "explain", "--example" if flags["example"] else path, "--call", str(call)]
    for name, default in _REPEATED.items():
        if flags[name] != default:
            words += [f"--{name.replace('_', '-')}", *[str(flags[name])] * (default is not False)]
    for name, value in flags["template_arg"].items():
        words += ["--template-arg", f"{name}={json.dumps(value)}"]
    return displayable(shlex.join(words))
