"""The values that a call copied, and the places where each stood. It needs no model."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from edgeprobe.graphs.history import History, NextCall
from edgeprobe.graphs.places import Place, Text, texts_of_message
from edgeprobe.graphs.value_index import ValueIndex, locate
from edgeprobe.graphs.values import SHORTEST_MATCH, Leaf, leaves, normalise, values_within

# A value that stood in many texts is given its first few places and its last few.
_FIRST_PLACES, _LAST_PLACES = 3, 2
_QUOTED = re.compile(r"""(["'`])(\w[^"'`\n]{6,200})\1""")
# A line that is shorter may well be written twice by chance.
_SHORTEST_LINE = 24
# In inverse frequency. A value with less is a common word, and one with more is beyond chance.
_LEAST_WEIGHT, _SURE_WEIGHT = 3.0, 30.0
# A count, a limit or a timeout may well stand in some output by chance.
_ROUND_NUMBER = re.compile(r"-?\d{1,2}0*(\.0+)?")


@dataclass(frozen=True)
class Copy:
    # A path such as `$.command`.
    argument: str
    value: str
    # Earliest first, so the first is the origin.
    places: list[Place]
    # How unlikely a match by chance is: the sum of its terms' inverse frequencies.
    weight: float

    @property
    def origin(self) -> Text:
        return self.places[0].source

    @property
    def is_telling(self) -> bool:
        """Whether it is too particular to stand in an earlier text by chance."""
        return self.weight >= _LEAST_WEIGHT and not _ROUND_NUMBER.fullmatch(self.value)

    @property
    def strength(self) -> tuple[bool, float, int]:
        """What the agent read beats what it made up, then the rarer wins, and then the later."""
        return not self.origin.is_own, min(self.weight, _SURE_WEIGHT), self.origin.message or 0


def strongest_first(copied: Iterable[Copy]) -> list[Copy]:
    return sorted(copied, key=lambda copy: copy.strength, reverse=True)


def copies(history: History, call: NextCall) -> list[Copy]:
    """Return each value of the call, or part of one, that an earlier text holds."""
    # What the agent says as it makes the call comes last, and is not yet in the history.
    announced = ValueIndex()
    for text in texts_of_message(call.turn, len(history.messages), len(history.calls)):
        if not text.is_argument:
            announced.add(text)
    copied = []
    for leaf in leaves(call.call.arguments, as_written=True):
        for value in _copied_parts(leaf, history.values):
            first = islice(history.values.holders(value), _FIRST_PLACES)
            last = list(islice(history.values.holders(value, latest_first=True), _LAST_PLACES))
            holders = dict.fromkeys([*first, *reversed(last), *announced.holders(value)])
            weight = sum(history.passages.weights(value).values())
            copied.append(Copy(leaf.place, value, [locate(t, value) for t in holders], weight))
    return copied


def _copied_parts(leaf: Leaf, index: ValueIndex) -> Iterator[str]:
    """Yield the largest parts of a value that stood before.

    Where the agent only repeats itself, the parts within are traced as well.
    """
    traced: list[tuple[str, Text]] = []
    for value in _candidates(leaf.text):
        if (origin := next(index.holders(value), None)) is None:
            continue
        is_covered = any(
            value in larger and (origin.is_own or not text.is_own) for larger, text in traced
        )
        if not is_covered:
            traced.append((value, origin))
            yield value


def _candidates(text: str) -> list[str]:
    """Return the whole, and its lines, quoted phrases, paths and ids, longest first."""
    lines = [line for line in map(normalise, text.splitlines()) if len(line) >= _SHORTEST_LINE]
    phrases = [normalise(quoted[2]) for quoted in _QUOTED.finditer(text)]
    # In a pattern, a backslash ends a name.
    values = [leaf.text for leaf in values_within([text, text.replace("\\", " ")])]
    # A search gives a path from the project's folder, and the agent then writes it from the root.
    paths = (value.split("/") for value in values if "/" in value and " " not in value)
    endings = ["/".join(path[-k:]) for path in paths for k in range(1, min(len(path), 8))]
    endings = [ending for ending in endings if "." in ending or "/" in ending.strip("/")]
    distinct = dict.fromkeys([*values, *lines, *phrases, *endings])
    return sorted((v for v in distinct if len(v) >= SHORTEST_MATCH), key=len, reverse=True)
