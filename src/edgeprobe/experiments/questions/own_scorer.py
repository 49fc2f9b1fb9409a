"""How does a user's scorer do, on our folds and against our probe, baselines and nulls?"""

from numpy.typing import ArrayLike

from edgeprobe.errors import BadArgument
from edgeprobe.experiments.controls.ladder import climb
from edgeprobe.experiments.controls.random_init import attention_of
from edgeprobe.experiments.predictions import Predictions
from edgeprobe.experiments.questions.direct import why_underpowered
from edgeprobe.experiments.source_metrics import SourceMetrics, describe
from edgeprobe.experiments.study import Study
from edgeprobe.probes.scorer import Scorer
from edgeprobe.results.estimates import attempt, powered
from edgeprobe.results.questions import ScorerResult
from edgeprobe.results.run import BASELINES
from edgeprobe.results.rungs import finding, own_evidence


def run(
    study: Study, scorer: Scorer, features: str | ArrayLike, name: str, permutations: int | None
) -> ScorerResult:
    study.labels()
    if not isinstance(features, str):
        fitted = study.fit(features, scorer=scorer)
    elif features in ("residuals", "attention"):
        ours = study.attention if features == "attention" else study.residual
        fitted = study.fit(*ours.features, scorer=scorer)
    else:
        raise BadArgument('features must be "residuals", "attention" or an array.')
    baselines = study.position, study.scaffold, study.flexible_scaffold, study.surface
    for target in study.testable_targets:
        study.kept_scores[f"{target}/{name}"] = fitted.scores(target).values
    random_weights = _random_weights(study, features)
    result = ScorerResult(
        **describe(SourceMetrics(study).measure(fitted.scores())),
        **powered(why_underpowered(study, "direct")),
        transitive=attempt(fitted.describe, "transitive"),
        random_label=fitted.nulls("direct", permutations),
        probe_minus_this=study.residual.minus(fitted),
        minus_baselines=dict(zip(BASELINES, map(fitted.minus, baselines), strict=True)),
        ladder=attempt(climb, study, fitted, random_weights),
        has_random_weights=bool(random_weights),
        finding=None,
    )
    # Features that the user made may not come from the model at all.
    holds = "the model holds" if isinstance(features, str) else "its features hold"
    result["finding"] = finding(own_evidence(result), f"The scorer {name}", name, holds)
    return result


def _random_weights(study: Study, features: str | ArrayLike) -> list[Predictions]:
    """Return our probe on the run's random weights, if that control is stored."""
    if not (untrained := study.run.untrained(study.settings.seed)):
        return []
    if isinstance(features, str) and features == "attention":
        return [attention_of(study, untrained)]
    return [study.fit_pairs(untrained.mean_of_layers(study.settings.site, study.pooled_layers))]
