"""How much of the result needs a trained model?"""

from edgeprobe.arrays import Floats
from edgeprobe.experiments.estimates import Difference, NotTestable, attempt, difference
from edgeprobe.experiments.probing import Probing, ReaderScore
from edgeprobe.experiments.random_label import Nulls, all_nulls
from edgeprobe.experiments.sources import Judge, Rival, rival
from edgeprobe.experiments.study import Study
from edgeprobe.pooling import pool
from edgeprobe.probes import relational
from edgeprobe.store import Run


class RandomInitResult(ReaderScore):
    joint: ReaderScore
    # Joint minus position.
    contribution: Difference
    # The trained model's contribution over position, minus this one's.
    training_gap: Difference
    trained_minus_random: Difference
    transitive: ReaderScore | NotTestable
    all_layers: ReaderScore
    layer_0: ReaderScore
    random_label: Nulls
    # The default relational reader, on the random model's attention.
    relational: Rival | NotTestable | None = None


def run(study: Study) -> RandomInitResult:
    # Only this experiment needs transformers, which takes seconds to import.
    from edgeprobe.capture.untrained import capture_untrained

    study.labels()
    untrained = capture_untrained(study.run, study.settings.seed, study.device, study.scheduler)
    found = against_untrained(study, untrained.residuals(study.settings.site))
    return found.model_copy(update={"relational": attempt(_attention, study, untrained)})


def _attention(study: Study, untrained: Run) -> Rival:
    trained, judge, table = study.attention, Judge(study), study.table
    random = study.reader(*relational.attention(untrained._attention(table.rows[:, 1], table.i)))
    return rival(judge.measure(random.scores()), judge.measure(trained.scores()))


def against_untrained(study: Probing, residuals: Floats) -> RandomInitResult:
    random = study.reader_of(pool(residuals))
    joint = study.reader(*random.features, *study.position.features)
    return RandomInitResult(
        **dict(random.describe()),
        joint=joint.describe(),
        contribution=difference(joint.draws() - study.position.draws()),
        training_gap=difference(study.joint(study.position).draws() - joint.draws()),
        trained_minus_random=difference(study.residual.draws() - random.draws()),
        transitive=attempt(random.describe, "transitive"),
        all_layers=study.reader_of(residuals.mean(axis=1)).describe(),
        layer_0=study.reader_of(residuals[:, 0]).describe(),
        random_label=all_nulls(study, random, "direct", study.settings.secondary_permutations),
    )
