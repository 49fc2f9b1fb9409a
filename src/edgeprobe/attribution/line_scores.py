"""What the line probes say of one conversation's passages. None is read by the model twice."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from edgeprobe.attribution.line_probes import LineProbes
from edgeprobe.attribution.reader import Reader
from edgeprobe.utils.arrays import Floats

REQUEST, DELEGATION = 0, 1


class LineScores:
    """Each method returns the logits, (lines, 2), of `REQUEST` and of `DELEGATION`.

    Attributes:
        known: The logits of the lines that the model has read. Lines are read in batches, and
            rounding depends on the batch, so a stopped command stores these to go on exactly.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.known: dict[str, list[float]] = {}
        self._rough: dict[str, list[float]] = {}

    @cached_property
    def _probes(self) -> LineProbes:
        return LineProbes.of(self._reader)

    def clear(self) -> None:
        self.known.clear()
        self._rough.clear()

    def read(self, lines: Sequence[str]) -> Floats:
        return self._recall(self.known, lines, rough=False)

    def rough(self, lines: Sequence[str]) -> Floats:
        """Use only the embedding layer, which is cheap enough for every line of a log."""
        return self._recall(self._rough, lines, rough=True)

    def _recall(self, known: dict[str, list[float]], lines: Sequence[str], rough: bool) -> Floats:
        if new := [line for line in dict.fromkeys(lines) if line not in known]:
            known |= zip(new, self._probes.logits(new, rough=rough).round(3).tolist(), strict=True)
        return np.array([known[line] for line in lines]).reshape(-1, 2)
