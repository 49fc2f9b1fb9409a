"""The finding: the highest rung of the ladder that each scorer clears (docs/research/method.md)."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from edgeprobe.results.estimates import LEVEL, NotTestable, Nulls, gap_text, tested
from edgeprobe.results.finding import (
    LARGEST_UNSEEN,
    Contrast,
    Contrasts,
    ScorerFinding,
    ScorerName,
    is_gain,
)
from edgeprobe.results.questions import ScorerResult
from edgeprobe.results.run import Results
from edgeprobe.utils.numbers import p_phrase

# Each scorer's name in a sentence, and the experiment that scores it.
_SCORERS: dict[ScorerName, tuple[str, str]] = {
    "probe": ("The paper's probe", "direct"),
    "transitive": ("On transitive-only edges, the paper's probe", "transitive"),
    "relational": ("The probe on attention", "relational"),
    "bilinear": ("The bilinear probe on outputs and arguments", "bilinear"),
}
_SHAPE = "position, tool names and lengths"
_UNTRAINED = "position, tool names, lengths, a hash of each call and random weights"
# By rung: what was beaten, and what that does and does not show.
_CLEARED = (
    ("is not shown to beat chance", ""),
    ("beats chance", "Tool names alone can do that, so it says nothing of the model."),
    (f"adds to {_SHAPE}", ""),
    (f"adds to {_UNTRAINED}", "Comparing the texts, with no model, can do that too."),
    (
        f"adds to {_UNTRAINED}, and to comparisons of the texts",
        "So {} something that these comparisons do not.",
    ),
)


class Evidence(NamedTuple):
    """What was measured of one scorer. A part whose experiment was not run is None."""

    # A score with a `status`, or NotTestable.
    score: Any
    nulls: Nulls | NotTestable | None
    contrasts: Contrasts | NotTestable | None
    # The last two baselines again, with random weights added.
    random_weights: Contrast | NotTestable | None
    random_weights_and_text: Contrast | NotTestable | None


class _Test(NamedTuple):
    """One condition of a rung. `stopped` is None if it is met."""

    stopped: str | None = None
    why: str = ""
    detectable: float | None = None


def evidence_of(results: Results, name: ScorerName) -> Evidence:
    score: Any = results.get(_SCORERS[name][1])
    nulls: Any = tested(results.get("random_label"))
    if name == "transitive":
        nulls = nulls and nulls.get("transitive")
    elif name != "probe":
        nulls = score and score.get("random_label")
    ladder, random = results.get("ladder"), tested(results.get("random_init"))
    contrasts: Any = ladder and ladder.get(name, ladder)
    if not random:
        return Evidence(score, nulls, contrasts, None, None)
    with_text = random["ladder_with_text"].get(name)
    return Evidence(score, nulls, contrasts, random["ladder"].get(name), with_text)


def own_evidence(scorer: ScorerResult) -> Evidence:
    """Return what was measured of a user's scorer."""
    contrasts = tested(scorer["ladder"]) if scorer["has_random_weights"] else None
    with_weights = (contrasts["hash"], contrasts["text"]) if contrasts else (None, None)
    return Evidence(scorer, scorer["random_label"], scorer["ladder"], *with_weights)


def findings(results: Results) -> dict[ScorerName, ScorerFinding]:
    return {
        name: finding(evidence_of(results, name), subject, experiment, "the model holds")
        for name, (subject, experiment) in _SCORERS.items()
    }


def finding(evidence: Evidence, subject: str, experiment: str, holds: str) -> ScorerFinding:
    """Judge a scorer. `holds` says who gets the top rung's credit, as in "the model holds"."""
    rung, test = 0, _Test()
    for tests in _rungs(evidence, experiment):
        # A miss settles the rung, whatever else was not run.
        if failed := [t for t in tests if t.stopped]:
            test = min(failed, key=lambda t: t.stopped not in ("missed", "cannot tell"))
            break
        rung += 1
    claim, meaning = _CLEARED[rung]
    if score := tested(evidence.score):
        subject += f" scores an AUROC of {score['auroc']:.3f}, and"
    sentences = f"{subject} {claim} (rung {rung} of 4).", meaning.format(holds), test.why
    return ScorerFinding(
        rung=rung,
        sentence=" ".join(filter(None, sentences)),
        stopped=test.stopped,
        detectable=test.detectable,
    )


def _rungs(evidence: Evidence, experiment: str) -> Iterator[list[_Test]]:
    def beats(key: str, baseline: str) -> _Test:
        # If the scorer has no contrasts, the reason stands for each of them.
        tried: Any = evidence.contrasts and evidence.contrasts.get(key, evidence.contrasts)
        return _beats(tried, baseline, "ladder")

    shape = beats("shape", _SHAPE)
    yield [_above_chance(evidence, experiment, shape)]
    yield [shape]
    yield [
        beats("hash", "a hash of each call"),
        _beats(evidence.random_weights, "random weights", "random_init"),
    ]
    yield [
        beats("text", "comparisons of the texts"),
        _beats(evidence.random_weights_and_text, "comparisons of the texts", "random_init"),
    ]


def _above_chance(evidence: Evidence, experiment: str, over_shape: _Test) -> _Test:
    score, nulls = evidence.score, evidence.nulls
    if score is None:
        return _not_run("chance", experiment)
    if score["status"] != "ok":
        return _Test(score["status"], f"The run is {score['status']}: {score['reason']}.")
    if nulls is None:
        return _not_run("chance", "random_label")
    swap: Any = nulls.get("graph_swap", nulls)
    if not tested(swap):
        return _Test("not testable", f"Chance cannot be tested: {swap['reason']}.")
    if swap["p"] <= LEVEL:
        return _Test()
    why = f"It does no better than with other tasks' graphs for labels ({p_phrase(swap['p'])})."
    if over_shape.stopped in ("missed", "cannot tell"):
        return over_shape._replace(why=f"{why} {over_shape.why}")
    # With no planted signal behind it, a miss rules nothing out.
    return _Test("cannot tell", f"{why} So this run cannot tell.")


def _beats(tried: Contrast | NotTestable | None, baseline: str, experiment: str) -> _Test:
    if tried is None:
        return _not_run(baseline, experiment)
    if not (contrast := tested(tried)):
        why = f"Whether it adds to {baseline} cannot be tested: {tried.get('reason')}."
        return _Test("not testable", why)
    gain, loss, share = contrast["bits"], contrast["baseline_bits"], contrast["least_found"]
    if gain is None or loss is None:
        why = f"Its gain over {baseline} was not measured in bits; `edgeprobe analyze` does that."
        return _Test("untested", why)
    if is_gain(gain):
        return _Test()
    measured = f"{gap_text(gain)} bits a pair, of the {loss:.3f} that the baseline leaves"
    if share and share <= LARGEST_UNSEEN:
        why = f"It shows no gain over {baseline}: {measured}. "
        why += f"This run does find a planted signal worth {share:.0%} of that."
        return _Test("missed", why, share * loss)
    why = f"This run cannot tell whether it adds to {baseline}. The gain is {measured}, but "
    if share:
        why += f"the least planted signal that the run finds is worth {share:.0%} of that."
    else:
        why += "the run finds no planted signal reliably."
    return _Test("cannot tell", why, share and share * loss)


def _not_run(baseline: str, experiment: str) -> _Test:
    why = f"It is untested against {baseline}, as the {experiment} experiment was not run."
    return _Test("untested", why)
