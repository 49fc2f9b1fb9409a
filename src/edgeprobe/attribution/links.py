"""The few links from a call that a person would follow, and the chains that they make."""

from collections.abc import Container, Sequence

from edgeprobe.attribution.copies import Copy, strongest_first
from edgeprobe.attribution.match import call_words
from edgeprobe.graphs.history import History
from edgeprobe.graphs.passages import LONGEST, plain, terms
from edgeprobe.graphs.places import Link, Place, Text
from edgeprobe.graphs.values import leaves
from edgeprobe.logs.trajectory import Call
from edgeprobe.results.explained import ChainedCall, ChainLink, Reason, span_of

_MOST_LINKS = 8
# A passage that shares no value with the call must hold this share of its words' weight.
_LEAST_MATCH = 0.4


def text_links(
    history: History, call: Call, copies: Sequence[Copy], matches: Sequence[Link]
) -> list[ChainLink]:
    """Return links to the origins of the call's values, then to its words, then to the user."""
    links: dict[Text, ChainLink] = {}
    telling = strongest_first(copy for copy in copies if copy.is_telling)
    if telling and (reminder := _just_seen(history, telling[0])):
        links[reminder.source] = chain_link(reminder, "value")
    for copy in telling:
        # A name that the agent made up leads somewhere, but a command that it likes does not.
        if not (copy.origin.is_own and (links or " " in copy.value)):
            links.setdefault(copy.origin, chain_link(copy.places[0], "value"))
    own_terms = set(terms(call_words(call)))
    for match in matches:
        is_phrase = len(own_terms.intersection(terms(plain(match.place.text)))) > 1
        if match.score >= _LEAST_MATCH and is_phrase and not match.place.source.is_argument:
            links.setdefault(match.place.source, chain_link(match.place, "words"))
    kept = list(links.values())[:_MOST_LINKS]
    if history.users_last and not any(link["kind"] == "user" for link in kept):
        kept.append(chain_link(history.users_last.place(), "latest"))
    return kept


def _just_seen(history: History, copy: Copy) -> Place | None:
    """Return the value's place in an output of the last turn, unless that only echoes its call.

    A file that a search has just found was read because of that, wherever its name first stood.
    """
    for place in reversed(copy.places):
        text = place.source
        if text.kind == "output" and text.call is not None and text.message is not None:
            is_last = not any(later.calls for later in history.messages[text.message :])
            arguments = leaves(history.calls[text.call].arguments)
            is_echo = any(copy.value.strip("/") in leaf.text for leaf in arguments)
            return place if is_last and not is_echo else None
    return None


def with_request(links: list[ChainLink], request: Place) -> list[ChainLink]:
    """Add the passage that asked. An output's request goes before all else."""
    asked = chain_link(request, "request")
    others = [
        link
        for link in links
        if (link["message"], link.get("part")) != (asked["message"], asked.get("part"))
        and not (link["reason"] == "latest" and asked["kind"] == "user")
    ]
    is_standing = asked["kind"] in ("user", "system", "harness")
    outputs = [link for link in others if is_standing and link["call"] is not None]
    return [*outputs, asked, *(link for link in others if link not in outputs)]


def chain_link(place: Place, reason: Reason) -> ChainLink:
    return ChainLink(**span_of(place), text=place.text[:LONGEST], reason=reason)


def chained_calls(
    tools: Sequence[str], links: Sequence[list[ChainLink]], explained: Container[int]
) -> list[ChainedCall]:
    """Turn each call's links into its step back and its steps forward."""
    calls = [
        ChainedCall(tool=tool, explained=k in explained, came_from=_step_back(own), used_by=[])
        for k, (tool, own) in enumerate(zip(tools, links, strict=True))
    ]
    for number, own in enumerate(links):
        for source in {link["call"] for link in own if link["kind"] == "output"}:
            if source is not None:
                calls[source]["used_by"].append(number)
    return calls


def _step_back(links: list[ChainLink]) -> list[ChainLink]:
    if not links or links[0]["call"] is not None or links[0]["kind"] == "user":
        return links[:1]
    return [links[0], *[link for link in links if link["kind"] == "user"][:1]]
