"""A method's links, gathered into ranked sources, with the origin of each part of the call."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from edgeprobe.attribution.copies import Copy, strongest_first
from edgeprobe.graphs.passages import LONGEST
from edgeprobe.graphs.places import TOOL_NAME, Link, Place, Text
from edgeprobe.logs.trajectory import Call
from edgeprobe.results.explained import STANDS_OUT, Origin, Passage, ScoredSource, where

# A source gets no more than this for one part, or a long copied text would outweigh all others.
_MOST_DROP = 20.0
_DIGITS = 3


@dataclass
class _Scores:
    """One source's scores, by place and then by the part of the call."""

    text: Text
    by_place: dict[Place, dict[str | None, float]] = field(default_factory=dict)

    def parts(self) -> dict[str | None, float]:
        """Return the scores of the whole text if that was tested, and else its passages' sums."""
        if self.text.place() in self.by_place:
            return self.by_place[self.text.place()]
        sums: dict[str | None, float] = defaultdict(float)
        for scores in self.by_place.values():
            for part, score in scores.items():
                sums[part] += score
        return sums

    def score(self) -> float:
        return sum(min(s, _MOST_DROP) if part else s for part, s in self.parts().items())

    def passages(self) -> list[Passage]:
        whole, is_long = self.text.place(), len(self.text.content) > LONGEST
        hides_whole = is_long or len(self.by_place) > 1
        passages = [
            Passage(text=place.text, start=place.start, score=_rounded(sum(scores.values())))
            for place, scores in self.by_place.items()
            if place != whole or not hides_whole
        ]
        return sorted(passages, key=lambda passage: -passage["score"])


class Ranking:
    """A call's sources, best first. The origins of its values are among them, tested or not."""

    def __init__(self, call: Call, links: Iterable[Link], copies: Sequence[Copy]) -> None:
        scores: dict[Text, _Scores] = {}
        for link in links:
            source = scores.setdefault(link.place.source, _Scores(link.place.source))
            parts = source.by_place.setdefault(link.place, {})
            parts[link.argument] = parts.get(link.argument, 0.0) + float(link.score)
        self._keys = list(call.arguments) if isinstance(call.arguments, dict) else []
        self._copied_from: dict[str, Text] = {}
        for copy in strongest_first(copy for copy in copies if copy.is_telling):
            for key in self._keys:
                if f"{copy.argument}.".startswith((f"$.{key}.", f"$.{key}[")):
                    self._copied_from.setdefault(key, copy.origin)
        for text in self._copied_from.values():
            scores.setdefault(text, _Scores(text))
        self._ranked = sorted(scores.values(), key=lambda source: -_rounded(source.score()))

    def sources(self, *, by_model: bool) -> list[ScoredSource]:
        return [
            ScoredSource(
                **where(source.text.place()),
                score=_rounded(source.score()),
                drop=_rounded(sum(source.parts().values())) if by_model else 0.0,
                tested=by_model and bool(source.by_place),
                passages=source.passages(),
            )
            for source in self._ranked
        ]

    def tool_from(self) -> Origin:
        return self._origin(TOOL_NAME, None)

    def arguments_from(self) -> dict[str, Origin]:
        return {key: self._origin(f"$.{key}", self._copied_from.get(key)) for key in self._keys}

    def _origin(self, part: str, copied_from: Text | None) -> Origin:
        """A copied value comes from its origin, whatever a stand-in model makes of it."""
        scores = [_rounded(min(s.parts().get(part, 0.0), _MOST_DROP)) for s in self._ranked]
        if copied_from:
            source = [source.text for source in self._ranked].index(copied_from)
            return Origin(source=source, score=scores[source])
        best = max(scores, default=0.0)
        return Origin(source=scores.index(best) if best >= STANDS_OUT else None, score=best)


def _rounded(score: float) -> float:
    return round(float(score), _DIGITS) + 0.0
