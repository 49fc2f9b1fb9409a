"""The finding: the highest rung of the ladder that each scorer clears (docs/method.md)."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from edgeprobe.results.estimates import LEVEL, NotTestable, Nulls, gap_text, tested
from edgeprobe.results.finding import Contrast, ScorerFinding, ScorerName
from edgeprobe.results.run import Results
from edgeprobe.utils.numbers import p_phrase

# With a true gain of this many half-widths of its interval, a test finds it 80% of the time.
_POWER = (1.96 + 0.84) / 1.96
_SUBJECTS: dict[ScorerName, str] = {
    "probe": "The paper's probe on the residual stream",
    "relational": "The model's attention",
}
_CLEARED = (
    "is not shown to tell which earlier call fed a call",
    "tells which earlier call fed a call better than chance",
    "tells which earlier call fed a call better than position, tool names and lengths alone",
    "tells which earlier call fed a call better than position, tool names, lengths and untrained "
    "encodings of the same text",
    "tells which earlier call fed a call better than position, tool names, lengths, untrained "
    "encodings and comparisons of the texts",
)


class _Test(NamedTuple):
    """One condition of a rung. `stopped` is None if it is met."""

    stopped: str | None = None
    why: str = ""
    detectable: float | None = None


def findings(results: Results) -> dict[ScorerName, ScorerFinding]:
    return {name: _finding(results, name) for name in _SUBJECTS}


def _finding(results: Results, name: ScorerName) -> ScorerFinding:
    rung, test = 0, _Test()
    for tests in _rungs(results, name):
        # A miss settles the rung, whatever else was not run.
        if failed := sorted((t for t in tests if t.stopped), key=lambda t: t.stopped != "missed"):
            test = failed[0]
            break
        rung += 1
    sentence = f"{_SUBJECTS[name]} {_CLEARED[rung]} (rung {rung} of 4). {test.why}".strip()
    if test.detectable:
        least = max(test.detectable, 0.001)
        sentence += f" This run could have detected a gain of about {least:.3f} AUROC."
    return ScorerFinding(
        rung=rung, sentence=sentence, stopped=test.stopped, detectable=test.detectable
    )


def _rungs(results: Results, name: ScorerName) -> Iterator[list[_Test]]:
    yield [_above_chance(results, name)]
    ladder, random = tested(results.get("ladder")), tested(results.get("random_init"))
    own = tested(ladder[name]) if ladder else None
    weights = random["ladder"][name] if random else None
    yield [_beats(own and own["shape"], "position, tool names and lengths alone", "ladder")]
    yield [
        _beats(own and own["hash"], "a hash of each call's text", "ladder"),
        _beats(weights, "the same model with random weights", "random_init"),
    ]
    yield [_beats(own and own["text"], "comparing the texts", "ladder")]


def _above_chance(results: Results, name: ScorerName) -> _Test:
    scorer = results.get("direct") if name == "probe" else results.get("relational")
    if scorer is None:
        return _not_run("chance", "direct" if name == "probe" else "relational")
    if scorer["status"] != "ok":
        return _Test(scorer["status"], f"The run is {scorer['status']}: {scorer['reason']}.")
    nulls = tested(results.get("random_label")) if name == "probe" else scorer.get("random_label")
    if not nulls:
        return _not_run("chance", "random_label")
    if not (swap := tested(tried := cast(Nulls, nulls)["graph_swap"])):
        return _Test("not testable", f"Chance cannot be tested: {tried.get('reason')}.")
    if swap["p"] <= LEVEL:
        return _Test()
    why = f"It does no better than with other tasks' graphs for labels ({p_phrase(swap['p'])})."
    return _Test("missed", why, (1.645 + 0.84) * swap["sd"])


def _beats(tried: Contrast | NotTestable | None, baseline: str, experiment: str) -> _Test:
    if tried is None:
        return _not_run(baseline, experiment)
    if not (contrast := tested(tried)):
        why = f"Whether it beats {baseline} cannot be tested: {tried.get('reason')}."
        return _Test("not testable", why)
    gain = contrast["gain"]
    if gain["ci"][0] > 0:
        return _Test()
    why = f"It shows no gain over {baseline}: {gap_text(gain)} AUROC"
    why += f", on a baseline of {contrast['baseline']:.3f}."
    return _Test("missed", why, _POWER * (gain["ci"][1] - gain["ci"][0]) / 2 or None)


def _not_run(baseline: str, experiment: str) -> _Test:
    why = f"Whether it beats {baseline} is untested: the {experiment} experiment was not run."
    return _Test("untested", why)
