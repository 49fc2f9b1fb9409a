"""Whether each of the paper's three claims held here. The rules use none of its figures."""

from collections.abc import Iterator

from edgeprobe.replication.exhibits import GAIN
from edgeprobe.replication.outcomes import Outcomes, Part, at, estimate, reason_of
from edgeprobe.results.estimates import LEVEL
from edgeprobe.results.replication import Answer, Claim, Outcome, Test
from edgeprobe.utils.numbers import estimate_text, p_phrase

# A test that finds no effect counts against a claim only if it rules out one of this size.
LEAST_AUROC, LEAST_D = 0.02, 0.2
RULE = (
    "A test holds if its 95% interval lies above zero. It does not hold if it rules out a gain of "
    f"{LEAST_AUROC} AUROC or a d of {LEAST_D}, or if the finding missed the rung. Otherwise it "
    "cannot tell, and nor can one that is underpowered or was not run. A claim held if all its "
    "tests did, and did not hold if one did not."
)
_OPPOSITE: dict[Answer, Answer] = {"held": "did not hold", "did not hold": "held"}
_RULES = (
    "Under the paper's settings the probe must beat random labels, add to position and to the "
    "scaffold, and beat surface form and random weights. Under the stricter ones it must reach "
    "rung 3.",
    "Under the paper's settings, the d of an emptied output must lie above that of each value "
    "corruption, with intervals that do not overlap. With our controls, it must move more edges "
    "on the same trajectories. Patching is supporting evidence, as in the paper, and decides "
    "nothing.",
    "On transitive-only edges the probe must gain on each interactive multi-hop benchmark, and "
    "not in single-shot planning. It takes two of the first kind and one of the second. The gain "
    "is over position under the paper's settings, and over the shape (rung 2) under the stricter.",
)


def claims(outcomes: Outcomes) -> list[Claim]:
    paper, strict = (outcomes.of(outcomes.main.analyses[kind]) for kind in ("paper", "strict"))
    statements = (
        "The dependency graph is linearly decodable, above the controls.",
        "The probe tracks the graph's topology, and not the values.",
        "The gain is there on multi-hop benchmarks, and gone where order suffices.",
    )
    tests = (
        (_decodable(paper), [_reaches("Rung 3: beyond untrained encodings", strict, "probe", 3)]),
        (_topology(outcomes, is_strict=False), _topology(outcomes, is_strict=True)),
        (_across(outcomes, "paper"), _across(outcomes, "strict")),
    )
    return [
        Claim(claim=statement, rule=rule, ours=outcome([*ours]), strict=outcome([*stricter]))
        for statement, rule, (ours, stricter) in zip(statements, _RULES, tests, strict=True)
    ]


def outcome(tests: list[Test]) -> Outcome:
    """One failed test settles a claim. It holds only if every test does."""
    answers = {test["answer"] for test in tests}
    is_open = "cannot tell" in answers or not tests
    answer: Answer = "cannot tell" if is_open else "held"
    return Outcome(answer="did not hold" if "did not hold" in answers else answer, tests=tests)


def _open(what: str, why: str) -> Test:
    return Test(what=what, answer="cannot tell", evidence=why)


def _obstacle(guarded: Part, *parts: Part) -> str | None:
    """Say why these parts decide nothing. `guarded` is the result that carries their status."""
    if reason := next(filter(None, map(reason_of, (guarded, *parts))), None):
        return reason
    if guarded["status"] == "underpowered":
        return f"underpowered: {guarded.get('reason') or 'too few groups'}"
    return None


def _sign(low: float, high: float, least: float) -> Answer:
    return "held" if low > 0 else "did not hold" if high < least else "cannot tell"


def gains(what: str, results: Part, target: str, path: str) -> Test:
    gain = at(results, path)
    if obstacle := _obstacle(at(results, target), gain):
        return _open(what, obstacle)
    evidence = f"{estimate_text(gain['delta'], gain['ci'], '+.3f')} AUROC"
    low, high = gain["ci"]
    return Test(what=what, answer=_sign(low, high, LEAST_AUROC), evidence=evidence)


def _decodable(results: Part) -> Iterator[Test]:
    what, null = "Above random labels", at(results, "random_label.uniform")
    if obstacle := _obstacle(at(results, "direct"), null):
        yield _open(what, obstacle)
    elif null["p"] <= LEVEL:
        yield Test(what=what, answer="held", evidence=p_phrase(null["p"]))
    else:
        is_ruled_out = results["direct"]["ci"][1] < null["mean"] + LEAST_AUROC
        answer: Answer = "did not hold" if is_ruled_out else "cannot tell"
        yield Test(what=what, answer=answer, evidence=p_phrase(null["p"]))
    yield gains("Adds to position", results, "direct", "position.contribution")
    yield gains("Adds to the scaffold", results, "direct", "scaffold.contribution")
    yield gains("Beats surface form", results, "direct", "surface.residual_minus_baseline")
    yield gains("Beats random weights", results, "direct", "random_init.training_gap")


def _reaches(what: str, results: Part, scorer: str, rung: int) -> Test:
    finding = at(results, f"finding.{scorer}")
    if reason := reason_of(finding):
        return _open(what, reason)
    short: Answer = "did not hold" if finding["stopped"] == "missed" else "cannot tell"
    answer: Answer = "held" if finding["rung"] >= rung else short
    return Test(what=what, answer=answer, evidence=finding["sentence"])


def _topology(outcomes: Outcomes, *, is_strict: bool) -> Iterator[Test]:
    perturbed = {name: b.perturb for name, b in outcomes.recipe.benchmarks.items() if b.perturb}
    if not perturbed:
        yield _open("Emptied against changed outputs", "it is not in this recipe")
    for name, perturb in perturbed.items():
        result = outcomes.counterfactual(outcomes.plan.runs[name][0])
        for kind in [k for k in perturb.kinds if k not in ("empty", "none")] or ["swap"]:
            what = f"{name}: emptying moves more than {kind}"
            yield (on_one_measure if is_strict else as_in_the_paper)(what, result, kind)


def as_in_the_paper(what: str, result: Part, kind: str) -> Test:
    effects = (
        at(result, "kinds.empty.plan_shift_paper"),
        at(result, f"kinds.{kind}.oracle_distance"),
    )
    if obstacle := _obstacle(result, *effects):
        return _open(what, obstacle)
    emptied, changed = map(estimate, effects)
    if not (emptied and changed):
        return _open(what, "all groups shift alike, so d is not defined")
    # Where nothing moved at all, d is exactly zero and has no interval.
    (low, high), (least, most) = (d["ci"] or (d["value"], d["value"]) for d in (emptied, changed))
    shown = (estimate_text(d["value"], d["ci"], "+.2f") for d in (emptied, changed))
    answer = _sign(low - most, high - least, LEAST_D)
    return Test(what=what, answer=answer, evidence="d = " + " against ".join(shown))


def on_one_measure(what: str, result: Part, kind: str) -> Test:
    gap = at(result, f"structure_minus_value.{kind}")
    if obstacle := _obstacle(result, gap):
        return _open(what, obstacle)
    # Without an interval all groups shift alike, and the mean says it all.
    most = gap["cohens_d_ci"][1] if gap["cohens_d_ci"] else gap["mean_shift"]
    is_shown = gap["mean_shift"] > 0 and gap["wilcoxon_p"] <= LEVEL
    evidence = f"{gap['mean_shift']:+z.2f} edges, {p_phrase(gap['wilcoxon_p'])}"
    return Test(what=what, answer=_sign(is_shown, most, LEAST_D), evidence=evidence)


def _across(outcomes: Outcomes, kind: str) -> Iterator[Test]:
    expected = {name: b.expect for name, b in outcomes.recipe.benchmarks.items() if b.expect}
    for name, expect in expected.items():
        results, what = outcomes.of(outcomes.plan.runs[name][0].analyses[kind]), f"{name}: {expect}"
        test = (
            gains(what, results, "transitive", GAIN)
            if kind == "paper"
            else _reaches(what, results, "transitive", 2)
        )
        if expect == "no gain":
            test["answer"] = _OPPOSITE.get(test["answer"], "cannot tell")
        yield test
    kinds = list(expected.values())
    if kinds.count("gain") < 2 or "no gain" not in kinds:
        yield _open("Enough benchmarks", "the recipe lacks those that the claim is about")
