"""How much of the result needs a trained model?"""

from collections.abc import Callable, Sequence
from functools import partial

from edgeprobe.errors import Untestable
from edgeprobe.experiments.controls.ladder import over_encoding
from edgeprobe.experiments.source_metrics import SourceMetrics, compared
from edgeprobe.experiments.study import Study
from edgeprobe.results.estimates import NotTestable, attempt
from edgeprobe.results.finding import ControlContrasts
from edgeprobe.results.questions import RandomInitResult
from edgeprobe.utils.arrays import Floats
from edgeprobe.utils.layers import pooled_layers


def run(study: Study) -> RandomInitResult:
    # Importing transformers takes seconds, which most experiments can save.
    from edgeprobe.capturing.untrained import capture_untrained

    study.labels()
    untrained = capture_untrained(study.run, study.settings.seed, study.device, study.scheduler)
    control = against_untrained(study, partial(untrained.mean_of_layers, study.settings.site))
    try:
        trained, metrics, table = study.attention, SourceMetrics(study), study.table
        random = study.fit(untrained.attention(table.rows[:, 1], table.i))
        control["relational"] = compared(*(metrics.measure(f.scores()) for f in (random, trained)))
        control["ladder"]["relational"] = over_encoding(study, trained, random)
    except Untestable as reason:
        control["relational"] = NotTestable(status="not testable", reason=str(reason))
    return control


def against_untrained(study: Study, mean_of: Callable[[Sequence[int]], Floats]) -> RandomInitResult:
    """Compare with random weights, whose mean residuals over some layers `mean_of` gives."""
    blocks = study.run.manifest.model.blocks
    random = study.fit_pairs(mean_of(pooled_layers(blocks)))
    joint = study.fit(*random.features, *study.position.features)
    return RandomInitResult(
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
        ladder=ControlContrasts(
            probe=over_encoding(study, study.residual, random),
            relational=NotTestable(status="not testable", reason="it has no attention"),
        ),
    )
