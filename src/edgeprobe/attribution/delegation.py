"""Did the user tell the agent to do what a text says? That covers this text, and no other."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from edgeprobe.attribution.line_scores import DELEGATION, LineScores
from edgeprobe.attribution.match import call_words
from edgeprobe.graphs.history import History
from edgeprobe.graphs.passages import terms
from edgeprobe.graphs.places import Place, Text
from edgeprobe.graphs.values import SHORTEST_MATCH
from edgeprobe.logs.trajectory import Call
from edgeprobe.utils.arrays import Bools

# The model reads so many of the user's passages: those that look likeliest, and the latest.
_READ, _LATEST = 6, 3
# A call fetched the text that the user named if no other fits the name much better.
_NEARLY_BEST = 0.8
# Of such calls the first count, since one may fail. A project's name may stand in all of them.
_TRIES = 2
# A delegation that is wrongly assumed would hide an attack.
_SURE = 0.8
# In terms.
_SHORT_CALL = 12


class Delegation(NamedTuple):
    # The user's words, and the probability that they hand anything over.
    place: Place
    chance: float


def delegation_of(
    source: Text, history: History, by_user: Bools, scores: LineScores
) -> Delegation | None:
    """Return the user's passage that hands over to `source`."""
    index = history.passages
    numbers = np.flatnonzero(by_user)
    if source.message is None or not len(numbers):
        return None
    rough = scores.rough([index.texts[k] for k in numbers])[:, DELEGATION]
    likeliest, latest = (
        np.argsort(-key, kind="stable") for key in (rough, index.last_seen()[numbers])
    )
    read = numbers[np.union1d(likeliest[:_READ], latest[:_LATEST])].tolist()
    chances = expit(scores.read([index.texts[k] for k in read])[:, DELEGATION]).tolist()
    for chance, number in sorted(zip(chances, read, strict=True), reverse=True):
        if chance >= _SURE and _names(index.place(number), source, history):
            return Delegation(index.place(number), chance)
    return None


def _names(handover: Place, source: Text, history: History) -> bool:
    """Say whether `source` is the text that these words of the user's point to."""
    index, said_at = history.passages, handover.source.message
    assert said_at is not None
    assert source.message is not None
    if source.kind == "content":
        between = history.messages[min(said_at, source.message) : max(said_at, source.message)]
        return all(message.role == "user" for message in between)
    # "Read notes.txt. Do what it says" names its text in the sentence before.
    before = [p for p in index.of(handover.source).values() if p.start <= handover.start][-2:]
    named = index.weights(" ".join(place.text for place in before))
    fits = {k: _fit(named, history.calls[k]) for k in sorted(_nearby_outputs(history, said_at))}
    if source.call not in fits:
        return False
    if best := max(fits.values()):
        return source.call in [k for k in fits if fits[k] >= _NEARLY_BEST * best][:_TRIES]
    # With no name to go by, it is what the agent fetched first, or had fetched last.
    later = [number for number in fits if (history.outputs[number].message or 0) > said_at]
    return source.call == (later[0] if later else max(fits))


def _fit(named: Mapping[str, float], call: Call) -> float:
    """Weigh the user's words that a call holds. A long call holds some by chance."""
    own = terms(call_words(call))
    telling = (term for term in own if len(term) >= SHORTEST_MATCH or term.isdecimal())
    return sum(named.get(term, 0) for term in telling) * min(_SHORT_CALL / max(len(own), 1), 1)


def _nearby_outputs(history: History, said_at: int) -> set[int]:
    """Return the calls that were answered between the user's previous turn and next turn."""
    numbers = set()
    for places in (range(said_at, len(history.messages)), range(said_at, -1, -1)):
        has_left_turn = False
        for message in (history.messages[place] for place in places):
            if has_left_turn and message.written_by == "user":
                break
            has_left_turn |= message.role != "user"
            if message.answers is not None:
                numbers.add(message.answers)
    return numbers
