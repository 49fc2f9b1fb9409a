"""Does the result stand when edges come from matching ids, with no substring rule?"""

import numpy as np

from edgeprobe.errors import Untestable
from edgeprobe.experiments.controls import conditional
from edgeprobe.experiments.questions import direct
from edgeprobe.experiments.study import Study
from edgeprobe.graphs.agreement import agreement
from edgeprobe.graphs.pairs import TARGETS
from edgeprobe.results.estimates import attempt
from edgeprobe.results.run import TypedOracleResult


def run(study: Study) -> TypedOracleResult:
    if (oracle := study.settings.oracle) == "typed":
        raise Untestable("the run's own oracle is typed already")
    typed = Study(study.run, study.settings.changed(oracle="typed"), study.probe, study.device)
    typed_labels, expected = typed.labels(), study.table.labels("direct")
    swaps = {target: attempt(typed.residual.graph_swap, target) for target in TARGETS}
    return TypedOracleResult(
        agreement=agreement(
            "typed", {*np.flatnonzero(typed_labels)}, oracle, {*np.flatnonzero(expected)}
        ),
        same_label_share=(typed_labels == expected).mean(),
        direct=direct.run(typed),
        transitive=attempt(direct.transitive, typed),
        position=conditional.position(typed),
        scaffold=conditional.scaffold(typed),
        surface=conditional.surface(typed),
        random_label={
            "graph_swap": swaps["direct"],
            "transitive": {"graph_swap": swaps["transitive"]},
            "joint": None,
        },
    )
