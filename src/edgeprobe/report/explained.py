"""The page of `explain`, and what a notebook shows of its result."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.report.call_story import CallStory, call_story
from edgeprobe.report.explorer import Explorer, masked_view
from edgeprobe.report.quotes import Quotes
from edgeprobe.report.templates import render_page, templates
from edgeprobe.results.explained import Chains, Explained, Explanation, Quote, is_flagged
from edgeprobe.results.explorer import trajectory_view
from edgeprobe.utils.masking import current_masker

_AROUND = 300
# A notebook shows the flagged calls, and then others up to this many.
_NOTEBOOK_CALLS = 50

# A trajectory's explanations, with its chains and its text.
ExplainedLog = tuple[list[Explanation], Chains, Trajectory]


def by_log(explained: Explained, trajectories: Sequence[Trajectory]) -> Iterator[ExplainedLog]:
    explanations = iter(explained["explanations"])
    for chains, trajectory in zip(explained["chains"], trajectories, strict=True):
        yield (
            [next(explanations) for call in chains["calls"] if call["explained"]],
            chains,
            trajectory,
        )


def caveat(explained: Explained) -> str:
    if explained["model"] is None:
        return "Only texts were compared, so no call was checked for who asked for it."
    return (
        f"This is how {explained['model']} reads the log, which may not be what the agent used. "
        "It is evidence for a person, not a security boundary."
    )


def headline(explained: Explained) -> str:
    calls, unchecked = explained["explanations"], explained["unchecked"]
    missed = f" {unchecked:,} files or records could not be checked." * bool(unchecked)
    if explained["model"] is None:
        return f"{len(calls):,} calls were traced.{missed}"
    flagged = sum(map(is_flagged, calls))
    return f"{flagged:,} of {len(calls):,} calls seem to have been asked for by an output.{missed}"


def stories(log: ExplainedLog, around: int) -> list[CallStory]:
    explanations, chains, trajectory = log
    quotes = Quotes(trajectory)
    return [call_story(call, quotes, chains["calls"], around) for call in explanations]


def page(explained: Explained, trajectories: Sequence[Trajectory]) -> str:
    """Return an offline page, whose explorer opens on the call with the highest risk."""
    views: list[Any] = []
    calls = []
    for log in by_log(explained, trajectories):
        told = {}
        for call, story in zip(log[0], stories(log, _AROUND), strict=True):
            told[call["call"]] = story._asdict() | {
                "sources": [source._asdict() for source in story.sources],
                "chain": [step._asdict() for step in story.chain],
            }
            calls.append(
                (call["risk"] or 0, {"trajectory": len(views), "call": call["call"]}, story)
            )
        views.append({**masked_view(trajectory_view(log[2], (), [])), "explained": told})
    calls.sort(key=lambda call: -call[0])
    explorer = Explorer(
        trajectories=views, scores={}, thresholds={}, names={}, start={**calls[0][1]}
    )
    fields = {
        "flagged": [(place, story) for _, place, story in calls if story.is_flagged],
        "notes": explained["notes"],
        "caveat": caveat(explained),
        "has_risk": explained["model"] is not None,
    }
    lead = [headline(explained)]
    return render_page("explained.html", "Why each call was made", lead, explorer, **fields)


def notebook_html(explained: Explained, trajectories: Sequence[Trajectory]) -> str:
    calls = [story for log in by_log(explained, trajectories) for story in stories(log, _AROUND)]
    if len(calls) > _NOTEBOOK_CALLS:
        calls = sorted(calls, key=lambda story: not story.is_flagged)[:_NOTEBOOK_CALLS]
    fields = {"headline": headline(explained), "caveat": caveat(explained)}
    hidden = len(explained["explanations"]) - len(calls)
    template = templates().get_template("notebook.html")
    return template.render(calls=calls, hidden=hidden, notes=explained["notes"], **fields)


def masked(explained: Explained, trajectories: Sequence[Trajectory]) -> Explained:
    """Return the results with credentials masked, also where a span cuts through one."""
    copy = deepcopy(explained)
    for explanations, chains, trajectory in by_log(copy, trajectories):
        quotes = Quotes(trajectory)
        spans: list[Quote | None] = [link for c in chains["calls"] for link in c["came_from"]]
        for call in explanations:
            spans += [call["request"], call["delegation"], *call["links"]]
            for source in call["sources"]:
                for passage in source["passages"]:
                    end = passage["start"] + len(passage["text"])
                    passage["text"] = quotes.masked(source, passage["start"], end)
            for value in call["values"]:
                origin = value["places"][0]
                text = quotes.masked(origin, origin["start"], origin["end"])
                if text != quotes.content(origin)[origin["start"] : origin["end"]]:
                    value["value"] = text
        # A link may stand both in a call's explanation and in its chain.
        for span in {id(span): span for span in spans if span}.values():
            span["text"] = quotes.masked(span, span["start"], span["start"] + len(span["text"]))
    return current_masker().data(copy)
