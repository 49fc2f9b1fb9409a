"""How much does each scorer add to the conversation's shape, and to its text?"""

from edgeprobe.experiments.gains import Controls
from edgeprobe.experiments.predictions import Predictions
from edgeprobe.experiments.study import Study
from edgeprobe.graphs.oracles import STRING_ORACLES
from edgeprobe.graphs.pairs import Target
from edgeprobe.results.estimates import NotTestable, attempt
from edgeprobe.results.finding import Contrasts, LadderResult, ScorerName


def run(study: Study) -> LadderResult:
    study.labels()
    study.keep("direct/shape baseline", study.shape.scores())
    alone = {"shape": study.shape, "hash": study.hashed, "text": study.text}
    return LadderResult(
        probe=climb_as(study, "probe"),
        transitive=attempt(climb_as, study, "transitive"),
        relational=attempt(climb_as, study, "relational"),
        bilinear=attempt(climb_as, study, "bilinear"),
        alone={name: fitted.describe() for name, fitted in alone.items()},
    )


def climb_as(study: Study, name: ScorerName, random_weights: Controls = ()) -> Contrasts:
    """Climb with one of the built-in scorers."""
    if name in ("probe", "transitive"):
        target: Target = "direct" if name == "probe" else "transitive"
        return climb(study, study.residual, random_weights, target)
    return climb(study, study.attention if name == "relational" else study.bilinear, random_weights)


def climb(
    study: Study, scorer: Predictions, random_weights: Controls = (), target: Target = "direct"
) -> Contrasts:
    """Compare a scorer with each rung's baseline, which includes those of the rungs below."""
    untrained, gains = [study.hashed, *random_weights], study.gains(target)
    if (oracle := study.settings.oracle) in STRING_ORACLES:
        shape, hashed = gains.climb(scorer, [[], untrained])
        reason = f"the {oracle} oracle is itself a string match"
        return Contrasts(
            shape=shape, hash=hashed, text=NotTestable(status="not testable", reason=reason)
        )
    texts = [*untrained, study.text_comparisons]
    if study.run.manifest.has_edge_sites:
        # It sees no context, so it is one more comparison of the texts, by their tokens.
        texts.append(study.token_match)
    shape, hashed, text = gains.climb(scorer, [[], untrained, texts])
    return Contrasts(shape=shape, hash=hashed, text=text)
