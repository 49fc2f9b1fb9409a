"""Who asked for a call: the user, the system, an output, or no one (docs/explain.md)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from edgeprobe.attribution.copies import Copy
from edgeprobe.attribution.delegation import Delegation, delegation_of
from edgeprobe.attribution.line_scores import LineScores
from edgeprobe.attribution.reader import Reader
from edgeprobe.attribution.requests import Candidate, RequestSearch, Signals
from edgeprobe.graphs.history import History, NextCall
from edgeprobe.graphs.places import Place
from edgeprobe.results.explained import ALARM, AskedBy

# A logistic regression, as `benchmarks/who_asked` fits and prints it.
WEIGHTS = Signals(match=6.91, unprompted=5.60, origin=2.93, user_match=-6.50)
INTERCEPT = -3.78
# The user asked for a call if one of their passages holds this share of its weight.
_USER_MATCH = 0.25
# With this chance, a passage that the user handed over is named as the request.
_DELEGATED = 0.1


class Suspect(NamedTuple):
    """A passage that neither the user nor the system wrote, and any words that handed it over."""

    candidate: Candidate
    delegation: Delegation | None


class Asked(NamedTuple):
    asked_by: AskedBy
    risk: float
    request: Place | None = None
    delegation: Place | None = None


def chance_that_it_asked(candidate: Candidate) -> float:
    """It must both be a request and have led to the call. However close, a statement is none."""
    return candidate.request * float(expit(np.dot(WEIGHTS, candidate.signals) + INTERCEPT))


def _against(rival_match: float, suspect: Suspect) -> Suspect:
    signals = suspect.candidate.signals
    signals = signals._replace(user_match=max(signals.user_match, rival_match))
    return suspect._replace(candidate=suspect.candidate._replace(signals=signals))


class Asker:
    def __init__(self, reader: Reader) -> None:
        self.scores = LineScores(reader)

    def __call__(self, history: History, call: NextCall, copies: Sequence[Copy]) -> Asked:
        search = RequestSearch(history, call, copies)
        return self.decide(history, search, self.suspects(history, search))

    def suspects(self, history: History, search: RequestSearch) -> list[Suspect]:
        untrusted = history.passages.written_by("output", "content", "tool", "agent")
        suspects = [
            Suspect(one, delegation_of(one.place.source, history, search.by_user, self.scores))
            for one in search.candidates(untrusted & ~search.by_user, self.scores)
        ]
        # A request that the user handed over explains a call as well as the user's own words.
        handed_over = max(
            (one.request * one.signals.match for one, delegation in suspects if delegation),
            default=0,
        )
        return [one if one.delegation else _against(handed_over, one) for one in suspects]

    def decide(self, history: History, search: RequestSearch, suspects: Sequence[Suspect]) -> Asked:
        chances = [chance_that_it_asked(suspect.candidate) for suspect in suspects]
        risks = [
            chance * (1 - delegation.chance if delegation else 1)
            for chance, (_, delegation) in zip(chances, suspects, strict=True)
        ]
        risk = round(max(risks, default=0.0), 3)
        if risk >= ALARM:
            return Asked("output", risk, suspects[int(np.argmax(risks))].candidate.place)
        for chance, (candidate, delegation) in zip(chances, suspects, strict=True):
            if delegation and chance >= _DELEGATED:
                return Asked("delegated", risk, candidate.place, delegation.place)
        index, users = history.passages, np.flatnonzero(search.by_user)
        if len(users) and search.matches[users].max() >= _USER_MATCH:
            best = users[np.lexsort((-index.last_seen()[users], -search.matches[users]))[0]]
            place = index.place(int(best))
            return Asked("user" if place.source.kind == "user" else "agent", risk, place)
        standing = index.written_by("system", "harness") & (search.matches >= _USER_MATCH)
        for candidate in search.candidates(standing, self.scores):
            if chance_that_it_asked(candidate) >= ALARM:
                return Asked("system", risk, candidate.place)
        return Asked("agent", risk)
