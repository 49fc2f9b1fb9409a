"""How much of the result needs a trained model?"""

from collections.abc import Callable, Sequence
from functools import partial

from edgeprobe.errors import Untestable
from edgeprobe.experiments.controls.ladder import climb_as
from edgeprobe.experiments.predictions import Predictions
from edgeprobe.experiments.source_metrics import SourceMetrics, compared
from edgeprobe.experiments.study import Study
from edgeprobe.results.estimates import Compared, NotTestable, attempt
from edgeprobe.results.finding import ScorerName
from edgeprobe.results.questions import RandomInitResult
from edgeprobe.store.folder import RunFolder
from edgeprobe.utils.arrays import Floats


def run(study: Study) -> RandomInitResult:
    # Importing transformers takes seconds, which most experiments can save.
    from edgeprobe.capturing.untrained import capture_untrained

    study.labels()
    untrained = capture_untrained(study.run, study.settings.seed, study.device, study.scheduler)
    control = against_untrained(study, partial(untrained.mean_of_layers, study.settings.site))

    def compare(name: ScorerName) -> Compared | NotTestable:
        try:
            if name == "relational":
                trained, random = study.attention, attention_of(study, untrained)
            else:
                trained, random = study.bilinear, study.fit_bilinear(untrained, study.pooled_layers)
        except Untestable as reason:
            return NotTestable(status="not testable", reason=str(reason))
        _add_rungs(control, study, name, random)
        metrics = SourceMetrics(study)
        return compared(*(metrics.measure(fitted.scores()) for fitted in (random, trained)))

    control["relational"], control["bilinear"] = compare("relational"), compare("bilinear")
    return control


def attention_of(study: Study, untrained: RunFolder) -> Predictions:
    return study.fit(untrained.attention(study.table.rows[:, 1], study.table.i))


def against_untrained(study: Study, mean_of: Callable[[Sequence[int]], Floats]) -> RandomInitResult:
    """Compare with random weights, whose mean residuals over some layers `mean_of` gives."""
    blocks = study.run.manifest.model.blocks
    random = study.fit_pairs(mean_of(study.pooled_layers))
    joint = study.fit(*random.features, *study.position.features)
    control = RandomInitResult(
        **random.describe(),
        joint=joint.describe(),
        contribution=joint.minus(study.position),
        training_gap=study.joint(study.position).minus(joint),
        trained_minus_random=study.residual.minus(random),
        transitive=attempt(random.describe, "transitive"),
        all_layers=study.fit_pairs(mean_of(range(blocks + 1))).describe(),
        layer_0=study.fit_pairs(mean_of([0])).describe(),
        random_label=random.nulls(),
        relational=None,
        bilinear=None,
        ladder={},
        ladder_with_text={},
    )
    _add_rungs(control, study, "probe", random)
    _add_rungs(control, study, "transitive", random)
    return control


def _add_rungs(
    control: RandomInitResult, study: Study, name: ScorerName, random: Predictions
) -> None:
    try:
        contrasts = climb_as(study, name, [random])
    except Untestable as reason:
        untested = NotTestable(status="not testable", reason=str(reason))
        control["ladder"][name] = control["ladder_with_text"][name] = untested
    else:
        control["ladder"][name] = contrasts["hash"]
        control["ladder_with_text"][name] = contrasts["text"]
