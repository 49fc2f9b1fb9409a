"""The page of `explain`: each log's whole text, with every call's story as spans of it."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from edgeprobe.graphs.places import Text, texts_of_tool
from edgeprobe.graphs.value_index import locate
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.report.arguments import fields_of, gist_of
from edgeprobe.report.call_story import best_passages, traced_values
from edgeprobe.report.conversation import Conversation, PageSpan
from edgeprobe.report.explained import ExplainedLog, by_log, caveat, headline
from edgeprobe.report.notable import CLOSE, by_risk, names_of, notable_calls, task_of
from edgeprobe.report.templates import CONVERSATION_SCRIPTS, scripts, templates
from edgeprobe.results.explained import (
    ALARM,
    STANDS_OUT,
    ChainLink,
    Explained,
    Explanation,
    Span,
    Where,
    is_flagged,
)
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.text import shorten

_SCRIPTS = (*CONVERSATION_SCRIPTS, "story.js", "overview.js", "explained.js")
_TASK_WIDTH, _GIST_WIDTH = 200, 160
# The tools' descriptions are shown as a message that comes before all others.
_TOOLS_MESSAGE = -1


def page(explained: Explained, trajectories: Sequence[Trajectory], faults: Sequence[str]) -> str:
    """Return the page. `faults` say why files, records or trajectories were left out."""
    logs = list(by_log(explained, trajectories))
    names = names_of(logs)
    summary = {
        "has_risk": explained["model"] is not None,
        "method": displayable(explained["method"]),
        "limits": {"alarm": ALARM, "close": CLOSE, "stands_out": STANDS_OUT},
        "headline": headline(explained["explanations"]),
        "caveat": displayable(caveat(explained)),
        "unchecked": explained["unchecked"],
        "faults": [displayable(fault) for fault in faults],
        "notes": [(displayable(note), number) for note, number in explained["notes"].items()],
        "logs": [_summary_of(log, name) for log, name in zip(logs, names, strict=True)],
        "by_risk": by_risk(logs),
        "notable": [
            {
                "log": log,
                "call": call["call"],
                "tool": displayable(call["tool"]),
                "gist": gist_of(call["arguments"], _GIST_WIDTH),
                "kind": kind,
                "sentence": sentence,
                "alike": alike,
            }
            for log, call, kind, sentence, alike in notable_calls(logs)
        ],
    }
    template = templates().get_template("explained.html")
    return template.render(
        title=names[0] if len(logs) == 1 else f"{len(logs):,} logs",
        summary=summary,
        logs=(_LogView(log).as_json() for log in logs),
        **scripts(*_SCRIPTS),
    )


def _summary_of(log: ExplainedLog, name: str) -> dict[str, Any]:
    calls, chains, _ = log
    return {
        "name": name,
        "file": displayable(chains["file"] or ""),
        "task": shorten(task_of(log), _TASK_WIDTH),
        "calls": len(chains["calls"]),
        "explained": len(calls),
        "flagged": sum(map(is_flagged, calls)),
        "headline": headline(calls),
    }


class _LogView:
    """One log's conversation, in which each place of an explanation becomes a `PageSpan`."""

    def __init__(self, log: ExplainedLog) -> None:
        self._explanations, self._chains, trajectory = log
        self._conversation = Conversation()
        # The texts' numbers, by the message, call and part that a place names.
        self._numbers: dict[tuple[int | None, int | None, str | None], int] = {}
        self._steps = trajectory.steps()
        for number, step in enumerate(self._steps):
            fields = self._conversation.add_call(step.call.name, step.call.arguments, step.output)
            self._numbers |= {(step.turn, number, path): text for path, text in fields.items()}
            if step.output is not None:
                output = self._conversation.calls[number]["output"]
                # An answer that another agent or the harness wrote is a place with no call.
                self._numbers |= {(step.output_turn, call, None): output for call in (number, None)}
        self._add_messages(trajectory)

    def _add_messages(self, trajectory: Trajectory) -> None:
        def add(number: int | None, role: str, texts: dict[str, str], calls: list[int]) -> None:
            place = _TOOLS_MESSAGE if number is None else number
            parts = self._conversation.add_message(place, role, texts.items(), calls)
            for part, (_, text) in zip(texts, parts, strict=True):
                self._numbers[number, None, part or None] = text

        described = (text for schema in trajectory.tools for text in texts_of_tool(schema))
        if descriptions := {str(text.part): text.content for text in described}:
            add(None, "tools", descriptions, [])
        numbers = count()
        for number, message in enumerate(trajectory.messages):
            if message.answers is None:
                texts = {"reasoning": message.reasoning} if message.reasoning else {}
                if message.content or message.written_by != "assistant":
                    texts[""] = message.content
                role = "summary" if message.restart else message.written_by
                add(number, role, texts, [next(numbers) for _ in message.calls])

    def as_json(self) -> dict[str, Any]:
        for shown, chained in zip(self._conversation.calls, self._chains["calls"], strict=True):
            shown["came_from"] = [self._link(link) for link in chained["came_from"]]
            shown["used_by"] = chained["used_by"]
        for explanation in self._explanations:
            self._conversation.calls[explanation["call"]]["story"] = self._story(explanation)
        return self._conversation.as_json()

    def _story(self, call: Explanation) -> dict[str, Any]:
        request, delegation = call["request"], call["delegation"]
        return {
            "time": call["time"] and displayable(call["time"]),
            "asked_by": call["asked_by"],
            "risk": call["risk"],
            "retry_of": call["retry_of"],
            "request": request and self._span(request),
            "delegation": delegation and self._span(delegation),
            "copies": list(self._copies(call)),
            "links": [self._link(link) for link in call["links"]],
            "sources": [
                {
                    "score": source["score"],
                    "tested": source["tested"],
                    "spans": [self._within(source, *ends) for ends in best_passages(source)]
                    or [self._within(source, 0, 0)],
                }
                for source in call["sources"]
            ],
            "tool_from": call["tool_from"]["source"],
            "arguments_from": [
                (displayable(name), origin["source"])
                for name, origin in call["arguments_from"].items()
                if origin["source"] is not None
            ],
        }

    def _copies(self, call: Explanation) -> Iterator[dict[str, Any]]:
        """Yield each copied value's span in its argument, and its places, the origin first."""
        written = dict(fields_of(call["arguments"]))
        paths = {path.removeprefix("$").removeprefix("."): path for path in written}
        for value in traced_values(call):
            path = paths[value["argument"]]
            place = locate(Text("agent", written[path]), value["value"])
            text = self._numbers[self._steps[call["call"]].turn, call["call"], path]
            yield {
                "value": self._conversation.span(text, place.start, place.end),
                "places": [self._span(place) for place in value["places"]],
            }

    def _link(self, link: ChainLink) -> tuple[str, PageSpan, int | None]:
        return link["reason"], self._span(link), link["call"]

    def _span(self, span: Span) -> PageSpan:
        return self._within(span, span["start"], span["end"])

    def _within(self, where: Where, start: int, end: int) -> PageSpan:
        text = self._numbers[where["message"], where["call"], where.get("part")]
        return self._conversation.span(text, start, end)
