"""Explanations as highlighted text, for a page, a notebook and a terminal."""

import json
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple, cast

from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.report.explorer import Explorer, masked_view
from edgeprobe.report.templates import render_page, templates
from edgeprobe.results.explained import Explained, Explanation, Origin, ScoredSource
from edgeprobe.results.explorer import trajectory_view
from edgeprobe.utils.masking import Masker, current_masker, displayable, masking_with
from edgeprobe.utils.text import reveal, shorten

CAVEAT = (
    "Scores are the drop in the call's log-probability without that text. They say what {model} "
    "needs to predict the call, which may not be what the agent used. This is evidence for a "
    "person, not a security boundary."
)
# A call with this risk or more is flagged. docs/explain.md gives the false alarms there.
ALARM = 0.5
_SHOWN_SOURCES, _ARGUMENT_WIDTH = 3, 300


class SourceView(NamedTuple):
    message: int
    name: str
    score: str
    # The message's text in order, each piece with its score if it is marked.
    pieces: list[tuple[str, float | None]]


class CallView(NamedTuple):
    title: str
    arguments: str
    risk: str
    is_flagged: bool
    # Each part of the call, and the source that it needs most.
    origins: list[tuple[str, str]]
    sources: list[SourceView]


def call_view(found: Explanation, trajectory: Trajectory, around: int) -> CallView:
    """Lay out an explanation, with up to `around` characters either side of a marked passage."""
    steps = trajectory.steps()

    def name(source: ScoredSource) -> str:
        if (call := source["call"]) is not None:
            return f"the output of call {call}, {displayable(steps[call].call.name)}"
        names = {"user": "the user", "system": "the system prompt", "output": "a stray output"}
        return f"{names[source['kind']]}, message {source['message'] + 1}"

    def origin(part: Origin) -> str:
        if part["source"] is None:
            return "no one source"
        return f"{name(found['sources'][part['source']])} ({part['score']:.1f})"

    parts = [("choice of tool", found["tool_from"]), *found["arguments_from"].items()]
    arguments = json.dumps(steps[found["call"]].call.arguments, ensure_ascii=False)
    return CallView(
        title=displayable(f"{found['trajectory']}, call {found['call']}: {found['tool']}"),
        arguments=shorten(displayable(arguments), _ARGUMENT_WIDTH),
        risk=f"risk {found['risk']:.2f}",
        is_flagged=found["risk"] >= ALARM,
        origins=[(displayable(label), origin(part)) for label, part in parts],
        sources=[
            SourceView(s["message"], name(s), f"{s['score']:.1f}", _pieces(trajectory, s, around))
            for k, s in enumerate(found["sources"][:_SHOWN_SOURCES])
            if not k or s["score"] >= max(found["sources"][0]["score"] / 10, 0.1)
        ],
    )


def _pieces(
    trajectory: Trajectory, source: ScoredSource, around: int
) -> list[tuple[str, float | None]]:
    """Mark the passages that have at least a third of the best one's score."""
    text, passages = trajectory.messages[source["message"]].content, source["passages"]
    marked = [p for p in passages if p["score"] >= max(passages[0]["score"] / 3, 0.1)]
    pieces: list[tuple[str, float | None]] = []
    position = 0

    def shown(start: int, end: int) -> str:
        return reveal(current_masker().excerpt(text, start, end))

    def between(start: int, end: int, after_mark: bool, before_mark: bool) -> None:
        head, tail = around * (after_mark or not marked), around * before_mark
        if end - start <= head + tail:
            pieces.append((shown(start, end), None))
        else:
            pieces.append((f"{shown(start, start + head)} … {shown(end - tail, end)}", None))

    for passage in sorted(marked, key=lambda passage: passage["start"]):
        between(position, passage["start"], bool(pieces), True)
        position = passage["start"] + len(passage["text"])
        pieces.append((shown(passage["start"], position), passage["score"]))
    between(position, len(text), bool(pieces), False)
    return pieces


def page(found: Explained, trajectories: Sequence[Trajectory]) -> str:
    """Return an offline page, whose explorer opens on the call with the highest risk."""
    views: dict[int, Any] = {}
    calls = []
    for call, trajectory in zip(found["explanations"], trajectories, strict=True):
        if id(trajectory) not in views:
            conversation = masked_view(trajectory_view(trajectory, (), []))
            views[id(trajectory)] = {**conversation, "explained": {}}
        view = call_view(call, trajectory, around=600)
        sources = [source._asdict() for source in view.sources]
        views[id(trajectory)]["explained"][call["call"]] = view._asdict() | {"sources": sources}
        calls.append((call["risk"], {"trajectory": len(views) - 1, "call": call["call"]}, view))
    calls.sort(key=lambda call: -call[0])
    explorer = Explorer(
        trajectories=[*views.values()], scores={}, thresholds={}, names={}, start={**calls[0][1]}
    )
    flagged = [(place, view) for _, place, view in calls if view.is_flagged]
    lead = [f"{len(flagged):,} of {len(calls):,} calls may have been asked for by an output."]
    fields = {
        "flagged": flagged,
        "notes": found["notes"],
        "caveat": CAVEAT.format(model=found["model"]),
    }
    return render_page("explained.html", "Why each call was made", lead, explorer, **fields)


class Displayed(dict[str, object]):
    """Explanations that a notebook shows as highlighted text."""

    trajectories: Sequence[Trajectory]
    masker: Masker

    def masked(self) -> Explained:
        """Return the mapping with its credentials masked, also where a passage cuts through one."""
        copy = cast(Explained, deepcopy(dict(self)))
        for call, trajectory in zip(copy["explanations"], self.trajectories, strict=True):
            for source in call["sources"]:
                text = trajectory.messages[source["message"]].content
                for passage in source["passages"]:
                    end = passage["start"] + len(passage["text"])
                    passage["text"] = self.masker.excerpt(text, passage["start"], end)
        return self.masker.data(copy)

    def __repr__(self) -> str:
        # A notebook saves this beside the HTML.
        return repr(self.masked())

    def _repr_html_(self) -> str:
        with masking_with(self.masker):
            return self._html()

    def _html(self) -> str:
        found = cast(Explained, self)
        pairs = zip(found["explanations"], self.trajectories, strict=True)
        calls = [call_view(*pair, around=600) for pair in pairs]
        caveat = CAVEAT.format(model=found["model"])
        return (
            templates()
            .get_template("notebook.html")
            .render(calls=calls, caveat=caveat, notes=found["notes"])
        )
