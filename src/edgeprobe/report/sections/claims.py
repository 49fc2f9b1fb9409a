"""What each section of a run's page opens with: its question, the answer, and why."""

from collections.abc import Iterator

from edgeprobe.results import intervention_verdicts as verdicts
from edgeprobe.results.estimates import LEVEL, Verdict, tested
from edgeprobe.results.power import shortfall
from edgeprobe.results.questions import Alternative, Decoding
from edgeprobe.results.run import MODES, Results
from edgeprobe.utils.numbers import p_phrase


def saved(results: Results, name: str) -> Iterator[Verdict]:
    if name in results["verdicts"]:
        yield results["verdicts"][name]


def decoded(results: Results) -> Iterator[Verdict]:
    question = "Is a decoded graph nearer to its own true graph than to another task's?"
    if (tried := results.get("decoded")) is None:
        return
    if not (result := tested(tried)):
        yield verdicts.not_testable(question, tried.get("reason"))
    elif not (probe := tested(result["held_out"])):
        yield verdicts.not_testable(question, result["held_out"].get("reason"))
    else:
        yield _decoded(question, probe, tested(result["scaffold_held_out"]))


def _decoded(question: str, probe: Decoding, scaffold: Decoding | None) -> Verdict:
    def quality(decoding: Decoding) -> str:
        return (
            f"{decoding['exact_share']:.0%} of the graphs exactly right, with "
            f"{decoding['mean_distance']:.1f} wrong or missing edges on average"
        )

    def is_nearer(other: Alternative | None) -> bool:
        return other is not None and other["mean_shift"] > 0 and other["wilcoxon_p"] <= LEVEL

    sentence = f"The paper's probe gets {quality(probe)}."
    if scaffold:
        sentence += f" Position and tool names alone get {quality(scaffold)}."
    if not (other := tested(probe["other_task"])):
        sentence += f" Not testable: {probe['other_task'].get('reason')}."
        return Verdict(question=question, answer="not testable", sentence=sentence)
    side = "nearer to" if other["mean_shift"] < 0 else "further from"
    sentence += (
        f" Another task's graph is {abs(other['mean_shift']):.1f} edges {side} the probe's than "
        f"the true one is ({p_phrase(other['wilcoxon_p'])})."
    )
    if is_nearer(other) and scaffold and is_nearer(tested(scaffold["other_task"])):
        sentence += " Position and tool names pass this test too, so it says nothing of the model."
    answer = "yes" if is_nearer(other) else "no"
    return verdicts.verdict(question, answer, sentence, shortfall(other["groups"]))


def counterfactuals(results: Results) -> Iterator[Verdict]:
    modes = results.get("counterfactual", {})
    for mode, tried in ((mode, modes[mode]) for mode in MODES if mode in modes):
        if result := tested(tried):
            yield verdicts.counterfactual_verdict(result["structure_minus_value"], mode == "live")
        else:
            question = verdicts.counterfactual_question(mode == "live")
            yield verdicts.not_testable(question, tried.get("reason"))


def patching(results: Results) -> Iterator[Verdict]:
    latest = results.get("patching")
    for tried in [latest, *latest.get("other_oracles", {}).values()] if latest else ():
        if result := tested(tried):
            verdict = verdicts.patching_verdict(result["forward"])
        else:
            verdict = verdicts.not_testable(verdicts.PATCHING_QUESTION, tried.get("reason"))
        if oracle := tried.get("oracle"):
            verdict["question"] += f" ({oracle} oracle)"
        yield verdict


def steering(results: Results) -> Iterator[Verdict]:
    if (tried := results.get("steering")) is None:
        return
    if result := tested(tried):
        yield verdicts.steering_verdict(result["confirmed"])
        if cuts := tested(result["knockouts"]):
            yield verdicts.knockout_verdict(cuts)
    else:
        yield verdicts.not_testable(verdicts.STEERING_QUESTION, tried.get("reason"))
