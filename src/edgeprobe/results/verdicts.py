"""The ladder's rungs as a yes or no, beside the answers of experiments that are on no ladder."""

from edgeprobe.results.estimates import Verdict, gap_text, tested
from edgeprobe.results.finding import ScorerName
from edgeprobe.results.questions import FAILURE_BASELINES, Horizon
from edgeprobe.results.run import Results, interventions_of

# Each verdict's experiment, scorer and rung, and what it asks.
_RUNGS: dict[str, tuple[str, ScorerName, int, str]] = {
    "direct": ("direct", "probe", 4, "For direct edges, does the probe add to every baseline?"),
    "transitive": (
        "transitive",
        "transitive",
        4,
        "For transitive-only edges, does the probe add to every baseline?",
    ),
    "beyond_scaffold": (
        "direct",
        "probe",
        2,
        "For direct edges, does the probe add to position, tool names and lengths?",
    ),
    "relational": (
        "relational",
        "relational",
        2,
        "Does attention add to position, tool names and lengths?",
    ),
    "training": ("random_init", "probe", 3, "Does the probe add to a hash and random weights?"),
}
_ANSWERS = {"missed": "no", "untested": "incomplete"}


def verdicts(results: Results) -> dict[str, Verdict]:
    by_name = {}
    for name, (experiment, scorer, rung, question) in _RUNGS.items():
        if experiment in results:
            own = results["finding"][scorer]
            stopped = str(own["stopped"])
            answer = "yes" if own["rung"] >= rung else _ANSWERS.get(stopped, stopped)
            by_name[name] = Verdict(question=question, answer=answer, sentence=own["sentence"])
    failure = tested(results.get("early_failure"))
    if failure and (horizon := tested(failure["horizons"]["2"])):
        by_name["early_failure"] = early_failure_verdict(horizon)
    parts = interventions_of(results).items()
    return by_name | {path.replace(".", "_"): part["verdict"] for path, part in parts}


def early_failure_verdict(horizon: Horizon) -> Verdict:
    baselines = {name: horizon[name] for name in FAILURE_BASELINES}
    name, strongest = max(baselines.items(), key=lambda item: item[1]["auroc"])
    sentence = (
        f"Edge features predict failure at AUROC {horizon['edge']['auroc']:.3f}, against "
        f"{strongest['auroc']:.3f} for the strongest baseline, {name.replace('_', '-')} "
        f"(difference {gap_text(strongest['edge_minus_this'])})."
    )
    beats_all = all(baseline["edge_minus_this"]["ci"][0] > 0 for baseline in baselines.values())
    answer = "yes" if beats_all and horizon["edge"]["ci"][0] > 0.5 else "no"
    if horizon["status"] == "underpowered":
        answer, sentence = "underpowered", f"{sentence} Underpowered: {horizon['reason']}."
    question = "Do two calls foretell failure better than the baselines?"
    return Verdict(question=question, answer=answer, sentence=sentence)
