"""How well some scores name the true source, by measures that tool names cannot win."""

from functools import cached_property
from typing import cast

import numpy as np

from edgeprobe.experiments.probing import Probing
from edgeprobe.experiments.study import Study
from edgeprobe.results.estimates import Compared, Measures
from edgeprobe.stats.bootstrap import Draws, Scores
from edgeprobe.stats.choices import CandidateSets, Crossings, crossings

Measured = dict[str, Draws]


class SourceMetrics:
    def __init__(self, study: Probing) -> None:
        self._study, self._labels = study, study.labels()
        crossed = crossings(study.table, self._labels)
        self.choices: dict[str, Crossings | CandidateSets] = {
            "crossed": crossed,
            "crossed_like": crossed.among_like_tools(study.table),
            "top1": CandidateSets(study.table, self._labels),
        }

    @cached_property
    def counts(self) -> dict[str, int]:
        return {name: len(choices.rows) for name, choices in self.choices.items()}

    def measure(self, scores: Scores) -> Measured:
        bootstrap, pairs = self._study.crossfit.bootstrap, self._study.table.tool_pairs()
        by_measure = {
            "auroc": bootstrap.auroc(self._labels, scores),
            "within_tool_pair": bootstrap.auroc(self._labels, scores, strata=pairs),
        }
        for name, choices in self.choices.items():
            if len(choices.rows):
                rows = choices.rows.reshape(len(choices.rows), -1)[:, 0]
                by_measure[name] = bootstrap.mean(choices.won, rows, scores)
        return {name: draws for name, draws in by_measure.items() if not np.isnan(draws.point)}


def describe(measured: Measured) -> Measures:
    described: dict[str, object] = {**measured["auroc"].score()}
    for name in ("within_tool_pair", "crossed", "crossed_like", "top1"):
        described[name], described[f"{name}_ci"] = (
            measured[name].estimate() if name in measured else (None, None)
        )
    return cast(Measures, described)


def compared(theirs: Measured, ours: Measured) -> Compared:
    lead = {name: ours[name].minus(draws) for name, draws in theirs.items()}
    return Compared(**describe(theirs), lead=lead)


def rules_on_text(study: Study) -> dict[str, Scores]:
    """Score by the longest output, and by the most words shared with the user's last message."""
    return {
        "output_length": Scores(study.lengths[:, 0]),
        "user_overlap": Scores(study.user_overlap[:, 0]),
    }
