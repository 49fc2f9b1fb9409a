"""What does the residual add to position, to tool names, and to the text itself?"""

from typing import cast

from edgeprobe.experiments.predictions import Predictions
from edgeprobe.experiments.probing import Probing
from edgeprobe.experiments.study import Study
from edgeprobe.graphs.pairs import Target
from edgeprobe.results.estimates import attempt
from edgeprobe.results.questions import BaselineResult, Conditional, ScaffoldResult


def position(study: Probing) -> BaselineResult:
    study.labels()
    return _both_targets(study, study.position)


def scaffold(study: Study) -> ScaffoldResult:
    study.labels()
    flexible = _both_targets(study, study.flexible_scaffold)
    return cast(ScaffoldResult, {**_both_targets(study, study.scaffold), "flexible": flexible})


def surface(study: Study) -> BaselineResult:
    study.labels()
    return _both_targets(study, study.surface)


def _both_targets(study: Probing, baseline: Predictions) -> BaselineResult:
    transitive = attempt(_condition, study, baseline, "transitive")
    return BaselineResult(**_condition(study, baseline, "direct"), transitive=transitive)


def _condition(study: Probing, baseline: Predictions, target: Target) -> Conditional:
    joint = study.joint(baseline)
    alone, both, residual = (fitted.draws(target) for fitted in (baseline, joint, study.residual))
    return Conditional(
        **baseline.describe(target),
        joint=joint.describe(target),
        contribution=both.minus(alone),
        residual_minus_baseline=residual.minus(alone),
        joint_minus_residual=both.minus(residual),
    )
