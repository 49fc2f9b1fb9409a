"""Does one call's vector tell whether its output will be used?"""

import numpy as np

from edgeprobe.experiments.study import Study
from edgeprobe.probes.baselines import indicators
from edgeprobe.probes.crossfit import CrossFit
from edgeprobe.probes.features import columns_of
from edgeprobe.probes.folds import require_both_classes
from edgeprobe.results.questions import UsedLaterResult


def run(study: Study) -> UsedLaterResult:
    calls, names = [], []
    for k, rows in enumerate(study.call_rows):
        sources = {edge.source for edge in study.data.graphs[k]}
        for place, step in enumerate(study.run.trajectories[k].steps()):
            if len(rows) > 1 and rows[place] is not None:
                calls.append((rows[place], study.data.groups[k], place, place in sources))
                names.append(step.call.name)
    stored, groups, places, flags = np.array(calls, dtype=np.int64).reshape(-1, 4).T
    used = flags.astype(bool)
    require_both_classes(used, groups, "calls have an output that is used later")
    tools = np.unique(np.array(names, dtype=object), return_inverse=True)[1]
    crossfit = CrossFit(groups, study.settings, study.probe)
    residual, baseline = (
        crossfit.bootstrap.auroc(used, crossfit.scores(features, used[:, None])[0])
        for features in (
            [columns_of(study.vectors, stored)],
            [columns_of(places[:, None].astype(float)), indicators(groups, tools)],
        )
    )
    return UsedLaterResult(
        **residual.score(),
        calls=len(used),
        used=int(used.sum()),
        baseline=baseline.score(),
        residual_minus_baseline=residual.minus(baseline),
    )
