"""A pair table with its labels, folds and random streams, which all scorers on it share."""

from functools import cached_property

import numpy as np

from edgeprobe.errors import Untestable
from edgeprobe.graphs.pairs import TARGETS, PairTable, Target
from edgeprobe.probes.crossfit import CrossFit
from edgeprobe.probes.folds import require_both_classes
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.results.estimates import attempt, tested
from edgeprobe.settings import Settings
from edgeprobe.utils.arrays import Bools

_WHAT = {"direct": "pairs are direct edges", "transitive": "pairs are transitive-only"}


class LabelledPairs:
    def __init__(self, table: PairTable, settings: Settings, probe: LinearProbe) -> None:
        self.table, self.settings, self.probe = table, settings, probe

    def labels(self, target: Target = "direct") -> Bools:
        """Return the "direct" or "transitive" labels, of shape (pairs,), or raise `Untestable`."""
        if not len(self.table):
            raise Untestable("no trajectory has two captured calls")
        require_both_classes(self.table.labels(target), self.table.group, _WHAT[target])
        return self.table.labels(target)

    @cached_property
    def testable_targets(self) -> list[Target]:
        return [t for t in TARGETS if tested(attempt(self.labels, t)) is not None]

    @cached_property
    def crossfit(self) -> CrossFit:
        return CrossFit(self.table.group, self.settings, self.probe)

    def rng(self, purpose: str) -> np.random.Generator:
        """Return a random stream for one purpose, so that no result depends on what else ran."""
        return np.random.default_rng([self.settings.seed, *purpose.encode()])
