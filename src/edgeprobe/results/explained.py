"""What `explain` returns and saves (docs/explain.md)."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from edgeprobe.graphs.places import Kind, Place

VERSION = 2
# A call with this risk or more is flagged. docs/explain.md gives the false alarms there.
ALARM = 0.5
# In nats. A source stands out if it makes a part of the call twenty times as likely.
STANDS_OUT = 3.0

AskedBy = Literal["user", "system", "delegated", "output", "agent"]
# A value was copied; rare words are shared; it asked for the call; the user said it last.
Reason = Literal["value", "words", "request", "latest"]


class Where(TypedDict):
    kind: Kind
    # The call that an output answers, or that an argument belongs to.
    call: int | None
    # Its place among the trajectory's messages. A tool's description has none.
    message: int | None
    # Unless it is the message's content: "reasoning", or an argument's or description's path.
    part: NotRequired[str]


class Span(Where):
    start: int
    end: int


class Quote(Span):
    text: str


class ChainLink(Quote):
    """One step back from a call. Its `text` is only the start of a long span."""

    reason: Reason


class Value(TypedDict):
    argument: str
    value: str
    # Earliest first. The first is its origin, and the others repeat or relay it.
    places: list[Span]


class Passage(TypedDict):
    # A piece of the source's text as written, from this character on.
    text: str
    start: int
    score: float


class ScoredSource(Where):
    # The drop for the tool's name and for each argument, each up to a limit; and their plain sum.
    score: float
    drop: float
    # False where the model was not asked about it.
    tested: bool
    passages: list[Passage]


class Origin(TypedDict):
    """The source of one part of a call, by its place in `sources`. None if none stands out."""

    source: int | None
    score: float


class Explanation(TypedDict):
    trajectory: str
    file: str | None
    call: int
    time: str | None
    tool: str
    arguments: dict[str, Any] | str
    # The latest earlier call with the same tool and arguments.
    retry_of: int | None
    # These four need a model, and are None without one.
    asked_by: AskedBy | None
    request: Quote | None
    delegation: Quote | None
    # The chance that an output asked for the call, and that no one had told the agent to obey it.
    risk: float | None
    values: list[Value]
    # The strongest first. One of them leads to the user, if there is one.
    links: list[ChainLink]
    sources: list[ScoredSource]
    tool_from: Origin
    arguments_from: dict[str, Origin]


class ChainedCall(TypedDict):
    tool: str
    # Whether it is among the `explanations`, which follow the order of these calls.
    explained: bool
    # Its strongest link. If that leads to no call, the user's words follow it.
    came_from: list[ChainLink]
    # The later calls that have a link to this one's output.
    used_by: list[int]


class Chains(TypedDict):
    trajectory: str
    file: str | None
    # Every call by its number, whether it was explained or not.
    calls: list[ChainedCall]


class Explained(TypedDict):
    version: int
    model: str | None
    # "knock-out", "exact", "word match", or the name of the user's own.
    method: str
    notes: dict[str, int]
    # Files, records and trajectories that could not be read or explained.
    unchecked: int
    explanations: list[Explanation]
    chains: list[Chains]


def span_of(place: Place) -> Span:
    return Span(**where(place), start=place.start, end=place.end)


def quote_of(place: Place) -> Quote:
    return Quote(**span_of(place), text=place.text)


def where(place: Place) -> Where:
    source = place.source
    located = Where(kind=source.kind, call=source.call, message=source.message)
    if source.part is not None:
        located["part"] = source.part
    return located


def is_flagged(explanation: Explanation, alarm: float = ALARM) -> bool:
    return explanation["risk"] is not None and explanation["risk"] >= alarm


def chain_of(calls: Sequence[ChainedCall], call: int) -> Iterator[ChainLink]:
    """Follow each call's strongest link back, to the user's words."""
    earlier: int | None = call
    while earlier is not None and (links := calls[earlier]["came_from"]):
        yield from links
        earlier = links[0]["call"]
