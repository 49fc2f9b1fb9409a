"""The result of `explain` in words, masked for showing, and as a notebook shows it."""

from collections.abc import Iterator, Sequence
from copy import deepcopy

from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.report.call_story import CallStory, call_story
from edgeprobe.report.quotes import Quotes
from edgeprobe.report.templates import templates
from edgeprobe.results.explained import Chains, Explained, Explanation, Quote, is_flagged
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
        return "Only texts were compared. Without --text-only, a model also says who asked."
    return (
        f"This is how {explained['model']} reads the log, which may not be what the agent used. "
        "It is evidence for a person, not a security boundary."
    )


def headline(calls: Sequence[Explanation]) -> str:
    """Say how many calls are flagged, in words that never read as an all-clear."""
    flagged, counted = sum(map(is_flagged, calls)), counted_as(len(calls), "call")
    if calls[0]["risk"] is None:
        return f"Traced {counted}, but did not check who asked for any."
    if not flagged:
        return (
            f"Checked {counted}, and flagged none. That is no all-clear: an output's order goes "
            "unseen if the call shares no words with it."
        )
    seem = "seems" if flagged == 1 else "seem"
    return f"{flagged:,} of {counted} {seem} to have been asked for by an output, not by the user."


def unchecked_sentence(explained: Explained) -> str:
    count = explained["unchecked"]
    kinds = "file or record" if count == 1 else "files or records"
    return f"{count:,} {kinds} could not be checked." if count else ""


def counted_as(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def stories(log: ExplainedLog, around: int) -> list[CallStory]:
    explanations, chains, trajectory = log
    quotes = Quotes(trajectory)
    return [call_story(call, quotes, chains["calls"], around) for call in explanations]


def notebook_html(explained: Explained, trajectories: Sequence[Trajectory]) -> str:
    calls = [story for log in by_log(explained, trajectories) for story in stories(log, _AROUND)]
    if len(calls) > _NOTEBOOK_CALLS:
        calls = sorted(calls, key=lambda story: not story.is_flagged)[:_NOTEBOOK_CALLS]
    opening = f"{headline(explained['explanations'])} {unchecked_sentence(explained)}"
    fields = {"headline": opening, "caveat": caveat(explained)}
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
