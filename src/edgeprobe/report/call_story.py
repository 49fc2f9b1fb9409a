"""One call's explanation in words, for a notebook and a terminal."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edgeprobe.report.arguments import one_line
from edgeprobe.report.quotes import Pieces, Quotes
from edgeprobe.results.explained import (
    STANDS_OUT,
    ChainedCall,
    Explanation,
    Origin,
    Quote,
    ScoredSource,
    Value,
    chain_of,
    is_flagged,
)
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.text import shorten

_SOURCES, _VALUES = 3, 6
_ARGUMENTS_WIDTH, _QUOTE_WIDTH, _VALUE_WIDTH, _STEP_CONTEXT = 300, 240, 60, 30
_REASONS = {
    "value": "a value from",
    "words": "words from",
    "request": "asked for by",
    "latest": "last spoken to by",
}


class Step(NamedTuple):
    """A link of a chain."""

    name: str
    pieces: Pieces


class SourceView(NamedTuple):
    name: str
    score: str
    pieces: Pieces


class CallStory(NamedTuple):
    title: str
    arguments: str
    # Empty without a model.
    risk: str
    is_flagged: bool
    # Who asked for it, and whether it is a retry.
    sentences: list[str]
    # A part of the call, and where it came from.
    origins: list[tuple[str, str]]
    chain: list[Step]
    used_by: list[int]
    # Those that stand out.
    sources: list[SourceView]


def call_story(
    explanation: Explanation, quotes: Quotes, calls: Sequence[ChainedCall], around: int
) -> CallStory:
    """Lay out an explanation, with up to `around` characters either side of a marked passage."""
    number, risk, retried = explanation["call"], explanation["risk"], explanation["retry_of"]
    sentences = [asked_sentence(explanation, quotes)] if explanation["asked_by"] else []
    sentences += [f"It is a retry of call {retried}."] * (retried is not None)
    chain = [
        Step(
            f"{_REASONS[link['reason']]} {quotes.name(link)}",
            quotes.around(link, _STEP_CONTEXT, _QUOTE_WIDTH),
        )
        for link in chain_of(calls, number)
    ]
    return CallStory(
        title=_title(explanation),
        arguments=_arguments(explanation),
        risk="" if risk is None else f"risk {risk:.2f}",
        is_flagged=is_flagged(explanation),
        sentences=sentences,
        origins=_origins(explanation, quotes),
        chain=chain,
        used_by=calls[number]["used_by"],
        sources=_sources(explanation, quotes, around),
    )


def _title(explanation: Explanation) -> str:
    file, name = explanation["file"], explanation["trajectory"]
    # A record with no id is only numbered.
    log = f"{Path(file).name}, {name}" if file and name.isdecimal() else name
    time = f" at {explanation['time']}" if explanation["time"] else ""
    return displayable(f"{log}, call {explanation['call']}: {explanation['tool']}{time}")


def _arguments(explanation: Explanation) -> str:
    written = json.dumps(explanation["arguments"], ensure_ascii=False)
    return shorten(displayable(written), _ARGUMENTS_WIDTH)


def asked_sentence(explanation: Explanation, quotes: Quotes) -> str:
    """Say who asked for the call, quote the passage, and say where it stood."""
    request, delegation = explanation["request"], explanation["delegation"]

    def quoted(quote: Quote) -> str:
        text = one_line(quotes.masked(quote, quote["start"], quote["end"]))
        return f"“{shorten(text, 2 * _QUOTE_WIDTH)}”"

    if request is None:
        return "No passage was found to ask for it, so it seems to be the agent's own step."
    asked = f"It was asked for by {quotes.name(request)}"
    if delegation:
        return f"{asked}: {quoted(request)} The user had handed that over: {quoted(delegation)}"
    return f"{asked}{', and not by the user' * is_flagged(explanation)}: {quoted(request)}"


def _origins(explanation: Explanation, quotes: Quotes) -> list[tuple[str, str]]:
    """Name each copied value's places, and the model's source for each other part of the call."""

    def source(origin: Origin) -> str:
        assert origin["source"] is not None
        return f"{quotes.name(explanation['sources'][origin['source']])}, as the model reads it"

    def places(value: Value) -> str:
        first, *later = dict.fromkeys(map(quotes.name, value["places"]))
        return f"first in {first}; also in {'; '.join(later)}" if later else first

    def label(value: Value) -> str:
        first = value["places"][0]
        text = one_line(quotes.masked(first, first["start"], first["end"]))
        return f"{displayable(value['argument'])} “{shorten(text, _VALUE_WIDTH)}”".lstrip()

    traced, values = _traced_keys(explanation), traced_values(explanation)
    # Each argument's strongest value comes first, so that a long body hides no recipient.
    firsts = list({value["argument"]: value for value in reversed(values)}.values())[::-1]
    shown = [*firsts, *(value for value in values if value not in firsts)]
    shown = shown[: max(_VALUES, min(len(firsts), 2 * _VALUES))]
    copied = {_key(value["argument"], traced) for value in values}
    parts = {"choice of tool": explanation["tool_from"]}
    parts |= {key: to for key, to in explanation["arguments_from"].items() if key not in copied}
    origins = [
        (displayable(key), source(to)) for key, to in parts.items() if to["source"] is not None
    ]
    origins += [(label(value), places(value)) for value in shown]
    more = len(values) - len(shown)
    return origins + [(f"{more} more values", "the places that --json lists")] * (more > 0)


def traced_values(explanation: Explanation) -> list[Value]:
    """Return the copied values, but not those that may stand in an earlier text by chance."""
    traced = _traced_keys(explanation)
    return [v for v in explanation["values"] if _key(v["argument"], traced) or not v["argument"]]


def _traced_keys(explanation: Explanation) -> set[str]:
    return {key for key, to in explanation["arguments_from"].items() if to["source"] is not None}


def _key(path: str, keys: set[str]) -> str | None:
    """Return the argument within which a path such as `edits[0].old` lies."""
    return next((key for key in keys if f"{path}.".startswith((f"{key}.", f"{key}["))), None)


def best_passages(source: ScoredSource) -> list[tuple[int, int]]:
    """Return the start and end of each passage that has a third of the best one's score."""
    passages = source["passages"]
    best = [p for p in passages if p["score"] >= passages[0]["score"] / 3 > 0]
    return [(p["start"], p["start"] + len(p["text"])) for p in best]


def _sources(explanation: Explanation, quotes: Quotes, around: int) -> list[SourceView]:
    """Return the sources that stand out."""
    views = []
    for source in explanation["sources"][:_SOURCES]:
        if source["score"] >= (STANDS_OUT if source["tested"] else 0.1):
            score = f"{source['score']:.1f}" if source["tested"] else f"{source['score']:.2f}"
            pieces = quotes.marked(source, best_passages(source), around)
            views.append(SourceView(quotes.name(source), score, pieces))
    return views
