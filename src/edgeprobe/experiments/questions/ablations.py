"""Which part of the input does the probe need?"""

import numpy as np

from edgeprobe.experiments.predictions import Predictions
from edgeprobe.experiments.probing import Probing
from edgeprobe.experiments.study import Study
from edgeprobe.probes.features import Columns, columns_of, pair_features
from edgeprobe.probes.folds import Fold
from edgeprobe.results.questions import Ablation, AblationsResult, Reversed
from edgeprobe.stats.bootstrap import Scores
from edgeprobe.utils.layers import layer_at

_SINGLE_DEPTH = 41


def run(study: Study) -> AblationsResult:
    study.labels()
    source, target = study.residual.features
    layer = layer_at(_SINGLE_DEPTH, study.run.manifest.model.blocks)

    # Each is dropped before the next is built, since its features may take gigabytes.
    def variant(fitted: Predictions) -> Ablation:
        return Ablation(**fitted.describe(), minus_canonical=fitted.minus(study.residual))

    def at(site: str) -> Predictions:
        if site == study.settings.site:
            return study.residual
        return study.fit_pairs(study.run.mean_of_layers(site, study.pooled_layers))

    return AblationsResult(
        variants={
            "V0": variant(study.fit(source, target, _differences(study))),
            "V1": variant(study.residual),
            "V2": variant(study.fit(source)),
            "V3": variant(study.fit(target)),
            "V4": variant(study.fit_pairs(study.layer(layer))),
        },
        single_layer=layer,
        sites={site: variant(at(site)) for site in study.run.manifest.sites},
        reversed=_reverse(study),
    )


def _differences(study: Probing) -> Columns:
    differences = study.vectors[study.table.rows[:, 1]]
    differences -= study.vectors[study.table.rows[:, 0]]
    return columns_of(differences)


def _reverse(study: Probing) -> Reversed:
    """Score [H_j ; H_i] with probes trained on [H_i ; H_j]."""
    labels, rows = study.labels(), study.table.rows
    never = np.zeros(len(labels), bool)
    folds = [Fold(np.r_[train, never], np.r_[never, test]) for train, test in study.crossfit.folds]
    features = pair_features(study.vectors, np.vstack([rows, rows[:, ::-1]]))
    logits = study.probe.out_of_fold(features, np.tile(labels, 2), folds)[len(labels) :]
    draws = study.crossfit.bootstrap.auroc(labels, Scores(logits))
    return Reversed(**draws.score(), minus_forward=draws.minus(study.residual.draws()))
