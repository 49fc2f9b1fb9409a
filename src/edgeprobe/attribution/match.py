"""Word match: the few passages that hold a call's rare words. It needs no model."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from edgeprobe.attribution.copies import Copy, copies, strongest_first
from edgeprobe.graphs.history import History, NextCall
from edgeprobe.graphs.passages import plain, terms
from edgeprobe.graphs.places import Link, Place
from edgeprobe.graphs.values import leaves
from edgeprobe.logs.trajectory import Call

# Besides one of the user's. The first few are where the call's values stood.
_MOST_PASSAGES, _MOST_FOR_VALUES = 3, 2
# A further passage must add this share of the call's weight, or about three rare words.
_LEAST_SHARE, _ENOUGH_WEIGHT = 0.15, 15.0
# The agent's own words mostly relay what it read, so they win only where they hold much more.
_OWN_WORDS = 0.4


def call_words(call: Call) -> str:
    """Return the tool's name and all of the call's values."""
    return " ".join(
        [call.name, *(plain(leaf.text) for leaf in leaves(call.arguments, as_written=True))]
    )


def without_habits(history: History, call: Call) -> Call:
    """Leave out what the last two calls to this tool also passed, such as a folder or a timeout."""
    earlier = (made.arguments for made in reversed(history.calls) if made.name == call.name)
    last = [arguments for arguments in islice(earlier, 2) if isinstance(arguments, dict)]
    if len(last) < 2 or isinstance(call.arguments, str):
        return call
    items = call.arguments.items()
    varied = {key: value for key, value in items if any(old.get(key) != value for old in last)}
    return Call(name=call.name, arguments=varied) if varied else call


def known_weights(history: History, call: Call) -> dict[str, float]:
    """Return the weights of those of the call's terms that some earlier passage holds."""
    index = history.passages
    weights = index.weights(call_words(call))
    return {term: weight for term, weight in weights.items() if index.first_with(term) is not None}


def shortlist(history: History, call: NextCall, copied: Sequence[Copy] | None = None) -> list[Link]:
    """Return the passages of the agent's context that together hold most of the call's words.

    Each is the best for the words that those before it lack, so that none makes another needless.
    Its score is the share of the call's weight that it adds. One is always the user's.
    """
    index = history.passages
    weights = index.weights(call_words(without_habits(history, call.call)))
    left, total, links = dict(weights), max(sum(weights.values()), 1e-9), list[Link]()

    def take(place: Place) -> None:
        gain = sum(left.pop(term, 0) for term in terms(plain(place.text)))
        links.append(Link(place, gain / total))

    for place, value in _value_passages(
        history, copies(history, call) if copied is None else copied
    ):
        is_new = not left.keys().isdisjoint(terms(value)) and all(place != k.place for k in links)
        if is_new and len(links) < _MOST_FOR_VALUES:
            take(place)
    factors = index.in_context() * np.where(index.written_by("own"), _OWN_WORDS, 1)
    while len(index) and len(links) < _MOST_PASSAGES:
        gains = (index.held(left) * factors).round(6)
        if gains.max() < min(_LEAST_SHARE * total, _ENOUGH_WEIGHT):
            break
        take(index.place(int(gains.argmax())))
    latest = next((text for text in reversed(history.texts) if not text.is_own), None)
    if latest and len(links) < 2 and all(link.place.source is not latest for link in links):
        # A call that copies little most often answers what was said last.
        held, of_latest = index.held(weights).round(6), index.of(latest)
        if of_latest:
            take(of_latest[max(of_latest, key=lambda number: held[number])])
    users = np.flatnonzero(index.written_by("user") & index.in_context())
    if len(users) and all(link.place.source.kind != "user" for link in links):
        # Of the user's passages that match equally well, the latest wins.
        order = np.lexsort((-index.last_seen()[users], -index.held(weights)[users].round(6)))
        take(index.place(int(users[order[0]])))
    return links


def _value_passages(history: History, copied: Sequence[Copy]) -> Iterator[tuple[Place, str]]:
    """Yield the passage of the context in which each value begins, unless the agent made it up."""
    context = {None, *history.context()}
    for copy in strongest_first(c for c in copied if c.is_telling and not c.origin.is_own):
        for place in copy.places:
            if place.source.message in context and not place.source.is_own:
                passages = history.passages.of(place.source).values()
                around = [passage for passage in passages if passage.end > place.start]
                yield from ((passage, copy.value) for passage in around[:1])
                break
