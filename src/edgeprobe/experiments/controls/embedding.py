"""Does a small sentence encoder, given each call alone, read the graph as well?"""

from edgeprobe.experiments.study import Study
from edgeprobe.results.estimates import attempt
from edgeprobe.results.finding import EmbeddingResult


def run(study: Study) -> EmbeddingResult:
    study.labels()
    from edgeprobe.models.embedding import MODEL, embed

    vectors, revision = embed(study.data.call_texts, study.probe.device)
    control = study.fit_pairs(vectors)
    return EmbeddingResult(
        **control.describe(),
        model=MODEL,
        revision=revision,
        probe=study.gain(study.residual, control),
        relational=attempt(lambda: study.gain(study.attention, control)),
    )
