"""Does a non-linear probe find more than the linear one?"""

from edgeprobe.errors import Untestable
from edgeprobe.experiments.predictions import Predictions
from edgeprobe.experiments.probing import Probing
from edgeprobe.probes.folds import assign_folds, leave_out
from edgeprobe.probes.mlp import mlp_out_of_fold
from edgeprobe.results.questions import AgainstLinear, MlpResult
from edgeprobe.stats.bootstrap import Scores
from edgeprobe.utils.progress import progress


def run(study: Probing) -> MlpResult:
    labels, groups, settings = study.labels(), study.table.group, study.settings
    folds = leave_out(assign_folds(groups, settings.mlp_folds))
    if any(len(set(groups[fold.train])) < 2 for fold in folds):
        raise Untestable("early stopping needs two training groups in every fold")

    device, checkpoints = study.probe.device, study.probe.checkpoints

    def compare(fitted: Predictions) -> AgainstLinear:
        features = fitted.features
        with progress("Training MLPs", len(folds)) as advance:
            nonlinear = mlp_out_of_fold(
                features, labels, groups, folds, settings.seed, device, checkpoints, advance
            )
        linear_logits = study.probe.out_of_fold(features, labels, folds)
        mlp, linear = (
            study.crossfit.bootstrap.auroc(labels, Scores(s)) for s in (nonlinear, linear_logits)
        )
        return AgainstLinear(
            **mlp.score(), linear=linear.score(), mlp_minus_linear=mlp.minus(linear)
        )

    residual = compare(study.residual)
    return MlpResult(**residual, folds=len(folds), position=compare(study.position))
