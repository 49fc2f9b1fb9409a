"""Does the residual stream hold which output fed which call, read where each of them stands?"""

from edgeprobe.experiments.questions import edge_kinds
from edgeprobe.experiments.questions.direct import why_underpowered
from edgeprobe.experiments.source_metrics import SourceMetrics, compared, describe
from edgeprobe.experiments.study import Study
from edgeprobe.results.estimates import Nulls, attempt, powered
from edgeprobe.results.questions import BilinearResult


def run(study: Study) -> BilinearResult:
    fitted, metrics = study.bilinear, SourceMetrics(study)
    ours = metrics.measure(fitted.scores())
    study.keep("direct/bilinear probe", fitted.scores())
    rivals = {"embedding_layer": study.token_match.scores(), "text": study.text.scores()}
    return BilinearResult(
        **describe(ours),
        **powered(why_underpowered(study, "direct")),
        random_label=Nulls(graph_swap=attempt(fitted.graph_swap)),
        baselines={name: compared(metrics.measure(s), ours) for name, s in rivals.items()},
        over_embedding_layer=study.gain(fitted, study.token_match),
        kinds=edge_kinds.by_kind(study, {"bilinear": fitted.scores(), **rivals}),
    )
