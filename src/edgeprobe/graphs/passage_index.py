"""All distinct passages so far, searchable by their words."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import get_args

import numpy as np

from edgeprobe.graphs.passages import passages, plain, terms
from edgeprobe.graphs.places import Kind, Place, Text
from edgeprobe.utils.arrays import Bools, Floats, Ints

# The last two are set apart from another agent's words, and from the harness's instructions.
_WRITERS = (*get_args(Kind), "own", "summary")


class PassageIndex:
    """Passages are numbered as they come. A line that one kind of writer repeats is one passage.

    Attributes:
        texts: Each passage's plain text.
        origins: Where each first stood.
    """

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.origins: list[Place] = []
        self._numbers: dict[tuple[str, str], int] = {}
        self._with_term: dict[str, array[int]] = defaultdict(lambda: array("q"))
        self._of_text: dict[Text, dict[int, Place]] = {}
        self._writers, self._last_seen = array("q"), array("q")
        self._in_context: dict[int, Place] = {}
        self._is_in_context = bytearray()

    def __len__(self) -> int:
        return len(self.texts)

    def add(self, text: Text) -> None:
        writer = "own" if text.is_own else "summary" if text.is_summary else text.kind
        own: dict[int, Place] = {}
        for start, end in passages(text.content):
            line = plain(text.content[start:end])
            if (writer, line) not in self._numbers:
                if not (line_terms := terms(line)):
                    continue
                for term in line_terms:
                    self._with_term[term].append(len(self))
                self._numbers[writer, line] = len(self)
                self.texts.append(line)
                self.origins.append(text.place(start, end))
                self._writers.append(_WRITERS.index(writer))
                self._last_seen.append(0)
                self._is_in_context.append(False)
            own.setdefault(self._numbers[writer, line], text.place(start, end))
        self._of_text[text] = own
        self._show(text)

    def restart(self, kept: Iterable[Text]) -> None:
        """Take all but these texts out of the context."""
        self._in_context, self._is_in_context = {}, bytearray(len(self))
        for text in kept:
            self._show(text)

    def _show(self, text: Text) -> None:
        for number, place in self._of_text[text].items():
            self._in_context.setdefault(number, place)
            self._is_in_context[number] = True
            self._last_seen[number] = text.message or 0

    def of(self, text: Text) -> Mapping[int, Place]:
        """Return a text's passages by their numbers."""
        return self._of_text[text]

    def place(self, number: int) -> Place:
        """Return where a passage first stands in the agent's context, or else where it once did."""
        return self._in_context.get(number, self.origins[number])

    def in_context(self) -> Bools:
        return np.array(self._is_in_context, bool)

    def last_seen(self) -> Ints:
        """Return the latest message that holds each passage."""
        return np.array(self._last_seen, np.int64)

    def written_by(self, *writers: str) -> Bools:
        """Say which passages are of these kinds, which may also be "own" and "summary"."""
        chosen: Bools = np.isin(_WRITERS, writers)[np.array(self._writers, np.int64)]
        return chosen

    def weights(self, text: str) -> dict[str, float]:
        """Return a plain text's terms, each with its inverse frequency among the passages."""
        # The added passages keep a short log's words from all seeming common.
        total = len(self) + 100
        return {
            term: math.log(total / (len(self._with_term.get(term, ())) + 1)) for term in terms(text)
        }

    def first_with(self, term: str, among: Bools | None = None) -> int | None:
        """Return the first passage, of all or `among` some, that holds a term."""
        numbers = self._with_term.get(term, ())
        return next((k for k in numbers if among is None or among[k]), None)

    def held(self, weights: Mapping[str, float]) -> Floats:
        """Return, for each passage, the sum of the weights of the terms that it holds."""
        holders, shares = array("q"), []
        for term, weight in weights.items():
            if numbers := self._with_term.get(term):
                holders += numbers
                shares.append((weight, len(numbers)))
        if not shares:
            return np.zeros(len(self))
        each, counts = zip(*shares, strict=True)
        sums = np.bincount(np.frombuffer(holders, np.int64), np.repeat(each, counts), len(self))
        return sums.astype(float, copy=False)
