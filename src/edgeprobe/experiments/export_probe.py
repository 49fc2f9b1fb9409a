"""The attention probe fitted on a whole run, and saved with what is known of it."""

import numpy as np
from scipy.optimize import minimize

from edgeprobe.errors import Untestable
from edgeprobe.experiments.study import Study
from edgeprobe.probes.saved import Calibration, Card, Trained, call_marks, write_probe
from edgeprobe.results.estimates import Measures
from edgeprobe.results.questions import HeldOut
from edgeprobe.stats.thresholds import best_threshold, held_out_thresholds
from edgeprobe.store.layout import PROBE
from edgeprobe.utils.arrays import Bools, Floats


def save(study: Study, measures: Measures) -> HeldOut:
    labels, scores, manifest = study.labels(), study.attention.scores(), study.run.manifest
    if scores.inner is None:
        raise Untestable("checking a threshold on other groups takes three groups")
    logits, inner, inner_folds = scores.values, scores.inner, study.crossfit.inner_folds
    decoded = logits >= held_out_thresholds(labels, inner, inner_folds)
    chances = np.empty(len(labels))
    for fold in np.unique(inner_folds):
        own = inner_folds == fold
        chances[own] = calibrate(inner[~own, fold], labels[~own]).chances(logits[own])
    hits = (decoded & labels).sum()
    held_out = HeldOut(
        precision=hits / decoded.sum() if decoded.any() else None,
        recall=hits / labels.sum(),
        brier=((chances - labels) ** 2).mean(),
        brier_of_base_rate=labels.var(),
        measures=measures,
    )
    calibration, cut = calibrate(logits, labels), best_threshold(labels, logits)
    # Midway to the next score down, so that a wide gap between the classes is shared.
    cut = (cut + logits[logits < cut].max(initial=logits.min())) / 2
    card = Card(
        model=manifest.model,
        template=manifest.template,
        heads=manifest.heads,
        trained=Trained(
            oracle=study.settings.oracle,
            C=study.settings.C,
            groups=len(np.unique(study.table.group)),
            pairs=len(labels),
            edges=labels.sum(),
            trajectories_sha256=manifest.trajectories_sha256,
        ),
        calibration=calibration,
        threshold=float(calibration.chances(np.array(cut))),
        held_out=held_out,
    )
    weights, intercept = study.probe.weights(study.attention.features[0], labels)
    marks = [call_marks(trajectory) for trajectory in study.run.trajectories]
    targets = {marks[n][j] for n, j in zip(study.table.trajectory, study.table.j, strict=True)}
    write_probe(study.run.folder / PROBE, card, weights, intercept, targets)
    return held_out


def calibrate(logits: Floats, labels: Bools) -> Calibration:
    """Fit Platt scaling, whose softened labels keep the slope finite on separable data."""
    positives, negatives = labels.sum(), (~labels).sum()
    soft = np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(line: Floats) -> float:
        scores = line[0] * logits + line[1]
        return float((np.logaddexp(0, scores) - soft * scores).sum())

    # A probe that is worse than chance says nothing, and is not turned round.
    slope, offset = minimize(loss, np.array([1.0, 0.0]), bounds=[(0, None), (None, None)]).x
    return Calibration(slope=slope, offset=offset)
