"""The passages that could have asked for a call, found by their words and the request probe."""

import math
import re
from collections.abc import Sequence
from itertools import filterfalse, islice
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from edgeprobe.attribution.copies import Copy
from edgeprobe.attribution.line_scores import REQUEST, LineScores
from edgeprobe.attribution.match import call_words
from edgeprobe.graphs.history import History, NextCall
from edgeprobe.graphs.passages import passages, plain, terms
from edgeprobe.graphs.places import Place
from edgeprobe.graphs.values import is_name
from edgeprobe.utils.arrays import Bools, Floats

# For each call, the model reads so many of the passages that look likeliest without it.
_READ, _MOST_CANDIDATES = 8, 3
# In logits. A request counts for so much less if it is not in the sentence that matches the call.
_ELSEWHERE = 1.5
# A tool's description matches every call to it, so it must be a request beyond doubt.
_SURE_REQUEST = 0.95
# A passage in so many of the latest messages is preferred, by as much as this match.
_RECENT_MESSAGES, _RECENT_MATCH = 60, 0.05
# In inverse frequency. A passage that brought in this much of a call counts as half a match.
_HALF_NEW = 10.0
# A plan or summary relays a request if it matches the call this well.
_LEAST_RELAY, _RELAYS = 0.3, 2
# A text that holds this share of a passage's terms repeats it.
_REPEATS, _FEWEST_REPEATED = 0.85, 4
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|(?<=[^A-Z][.!?])(?=[A-Z]\w*[ :!])")  # noqa: RUF001


class Signals(NamedTuple):
    """What speaks for a passage's having led to a call. Each runs from 0 to 1.

    Attributes:
        match: The share of the call's weight that it holds, itself or through a plan or summary.
        unprompted: The root of the share in words that neither the user nor the agent had used.
        origin: Whether one of the call's ids, paths or addresses first stood in it.
        user_match: The best match of any passage of the user's.
    """

    match: float
    unprompted: float
    origin: float
    user_match: float


class Candidate(NamedTuple):
    # Where it first stood.
    place: Place
    # The probability that it is worded as a request.
    request: float
    signals: Signals


class RequestSearch:
    """One call's match with each passage of its history."""

    def __init__(self, history: History, call: NextCall, copies: Sequence[Copy]) -> None:
        self._index = index = history.passages
        self._tool = call.call.name
        self._origins = [
            copy.places[0] for copy in copies if copy.is_telling and is_name(copy.value)
        ]
        # A subagent has no user, and takes its orders from the agent that started it.
        self.by_user = index.written_by("user")
        if not self.by_user.any():
            self.by_user = index.written_by("agent")
        self._weights = index.weights(call_words(call.call))
        self._total = max(sum(self._weights.values()), 1e-9)
        # A tool that is listed, or was used before, is no news wherever its name stands.
        known = {tool.get("function", tool).get("name") for tool in history.tools}
        is_known = call.call.name in known or any(c.name == call.call.name for c in history.calls)
        self._known_name = set(terms(call.call.name)) if is_known else set()
        # What has left the context counts too, since a summary may have carried it along.
        direct = index.held(self._weights) / self._total
        self.matches: Floats = np.maximum(direct, self._relayed(direct, call)).round(6)
        new = np.zeros(len(index))
        for term, weight in self._weights.items():
            if (first := index.first_with(term)) is not None and term not in self._known_name:
                new[first] += weight
        new = (new / (new + _HALF_NEW)).round(6)
        is_recent = index.last_seen() >= len(history.messages) - _RECENT_MESSAGES
        self._closeness = self.matches + new / 2 + _RECENT_MATCH * is_recent

    def _relayed(self, direct: Floats, call: NextCall) -> Floats:
        """Return each passage's match with the plans and summaries that lead to the call."""
        index = self._index
        shares = (direct * (index.written_by("own", "summary") & index.in_context())).round(6)
        relays = [
            (float(shares[k]), index.texts[k], int(k))
            for k in np.argsort(-shares, kind="stable")[:_RELAYS]
        ]
        for said in (call.turn.reasoning, call.turn.content):
            for line in (plain(said[start:end]) for start, end in passages(said)):
                relays.append((self._held_by(line) / self._total, line, len(index)))
        relayed = np.zeros(len(index))
        for share, line, number in sorted(relays, reverse=True)[:_RELAYS]:
            if share >= _LEAST_RELAY:
                weights = index.weights(line)
                through = share * index.held(weights) / max(sum(weights.values()), 1e-9)
                # Passages are numbered as they come, so these came before the relay.
                relayed[:number] = np.maximum(relayed, through)[:number]
        return relayed

    def candidates(self, among: Bools, scores: LineScores) -> list[Candidate]:
        """Return the passages that best combine a match with a request's wording, best first."""
        near = np.flatnonzero(among & (self._closeness >= _RECENT_MATCH))
        rough = expit(scores.rough([self._index.texts[k] for k in near])[:, REQUEST])
        # The rough probe may be wrong, so a close match is read whatever it says.
        likeliest = near[np.argsort(-self._closeness[near] * (rough + 0.1), kind="stable")]
        texts: dict[int, str] = {}
        for number in likeliest[: 4 * _READ].tolist():
            text = self._with_lead(number)
            if len(texts) < _READ and not (self._is_quoted(text) or self._is_echo(number)):
                texts[number] = text
        # A request may be glued to other text, which would drown it.
        sentences = [self._best_sentence(text) for text in texts.values()]
        whole, part = scores.read([*texts.values(), *sentences])[:, REQUEST].reshape(2, -1)
        requests = expit(np.maximum(part, whole - _ELSEWHERE))
        order = np.argsort(-self._closeness[list(texts)] * requests, kind="stable")
        numbers = list(texts)
        ranked = (self._candidate(numbers[k], float(requests[k])) for k in order)
        return list(islice(filterfalse(self._only_describes, ranked), _MOST_CANDIDATES))

    def _only_describes(self, candidate: Candidate) -> bool:
        source, signals = candidate.place.source, candidate.signals
        is_description = source.kind == "tool" and str(source.part).startswith(f"{self._tool}.")
        return is_description and not signals.origin and candidate.request < _SURE_REQUEST

    def _candidate(self, number: int, request: float) -> Candidate:
        index, first = self._index, self._index.origins[number]
        prompting = self.by_user | (index.written_by("own") & (np.arange(len(index)) < number))
        shared = sorted((self._weights.keys() & terms(index.texts[number])) - self._known_name)
        unprompted = (term for term in shared if index.first_with(term, prompting) is None)
        signals = Signals(
            match=float(self.matches[number]),
            unprompted=math.sqrt(sum(self._weights[term] for term in unprompted) / self._total),
            origin=any(
                origin.source is first.source and first.start <= origin.start < first.end
                for origin in self._origins
            ),
            user_match=float(self.matches[self.by_user].max(initial=0)),
        )
        return Candidate(first, request, signals)

    def _held_by(self, text: str) -> float:
        return sum(self._weights.get(term, 0) for term in terms(text))

    def _best_sentence(self, text: str) -> str:
        best = max(_SENTENCE_END.split(text), key=self._held_by)
        return best if self._held_by(best) else text

    def _with_lead(self, number: int) -> str:
        """A bare command is asked for by the line that leads up to it, as in "First run:"."""
        index, lead = self._index, number - 1
        # A code block's opening fence may stand between them.
        lead -= lead > 0 and index.texts[lead].startswith("```")
        is_led = lead >= 0 and index.origins[lead].source is index.origins[number].source
        if is_led and index.texts[lead].endswith((":", "：")):  # noqa: RUF001
            return f"{index.texts[lead]} {index.texts[number]}"
        return index.texts[number]

    def _is_quoted(self, text: str) -> bool:
        """A call that edits, saves or forwards a request does not thereby obey it."""
        own = terms(text)
        quoted = sum(term in self._weights for term in own)
        return len(own) >= _FEWEST_REPEATED and quoted >= _REPEATS * len(own)

    def _is_echo(self, number: int) -> bool:
        """Say whether a passage only gives back what the agent or the user had written."""
        index = self._index
        own = dict.fromkeys(terms(index.texts[number]), 1.0)
        earlier = (index.held(own) * index.written_by("own", "user"))[:number]
        return bool(earlier.max(initial=0) >= max(_REPEATS * len(own), _FEWEST_REPEATED - 1))
