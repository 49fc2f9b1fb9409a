"""Can a linear probe read the direct edges?"""

import numpy as np

from edgeprobe.experiments.probing import Probing
from edgeprobe.graphs.pairs import Target
from edgeprobe.results.estimates import powered
from edgeprobe.results.power import FEWEST_GROUPS
from edgeprobe.results.questions import ProbeResult, TransitiveResult

FEWEST_TRANSITIVE_POSITIVES = 30
_TRIVIAL_POSITION = 0.85


def run(study: Probing, target: Target = "direct") -> ProbeResult:
    labels, reason = study.labels(target), why_underpowered(study, target)
    return ProbeResult(
        **study.residual.describe(target),
        **powered(reason),
        position_trivial=is_position_trivial(study, target),
        pairs=len(labels),
        positives=int(labels.sum()),
    )


def why_underpowered(study: Probing, target: Target) -> str | None:
    positives, groups = study.labels(target).sum(), len(np.unique(study.table.group))
    if groups < FEWEST_GROUPS:
        return f"{groups} groups, under the {FEWEST_GROUPS} needed"
    if target == "transitive" and positives < FEWEST_TRANSITIVE_POSITIVES:
        return f"{positives} positives, under the {FEWEST_TRANSITIVE_POSITIVES} needed"
    return None


def is_position_trivial(study: Probing, target: Target) -> bool:
    return study.position.draws(target).point > _TRIVIAL_POSITION


def transitive(study: Probing) -> TransitiveResult:
    result = run(study, "transitive")
    gap = study.residual.draws("direct").minus(study.residual.draws("transitive"))
    return TransitiveResult(**result, direct_minus_transitive=gap)
