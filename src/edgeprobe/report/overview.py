"""What a report and a terminal open with: the question, the finding, and how far to trust it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgeprobe.graphs.oracles import CAUSAL
from edgeprobe.report.explorer import best_scorer
from edgeprobe.report.limits import limits
from edgeprobe.report.sections.finding import (
    BASELINES,
    SCORERS,
    contrasts_of,
    ladder,
    oracles,
    swap_of,
)
from edgeprobe.report.sections.provenance import skipped
from edgeprobe.report.table import Number
from edgeprobe.results.estimates import LEVEL, tested
from edgeprobe.results.explorer import ExplorerData
from edgeprobe.results.finding import ScorerFinding, is_gain
from edgeprobe.results.run import Results
from edgeprobe.results.rungs import Evidence, evidence_of
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.numbers import counted
from edgeprobe.utils.text import shorten

QUESTION = "Does the model know which earlier tool call fed each later one?"


class Claim(NamedTuple):
    text: str
    # The id of its evidence on the page.
    evidence: str


class Outcome(NamedTuple):
    # "yes", "no", "unclear" or "not tested". "unsure" is a win above a rung that was not cleared.
    answer: str
    figure: str = ""

    def __str__(self) -> str:
        shown = "uncounted" if self.answer == "unsure" else self.answer
        return f"{shown} ({self.figure})" if self.figure else shown


class Step(NamedTuple):
    rung: int
    baseline: str
    # One for each of SCORERS.
    outcomes: list[Outcome]


class Overview(NamedTuple):
    scope: str
    findings: list[str]
    # The id of the table that they rest on.
    evidence: str
    steps: list[Step]
    trust: list[Claim]
    question: str = QUESTION
    scorers: tuple[str, ...] = tuple(SCORERS.values())


def overview(results: Results) -> Overview:
    about, counts = results["about"], results["about"]["counts"]
    trajectories = counted(counts["trajectories"], "trajectory", "trajectories")
    calls, edges, pairs = map(
        counted, (counts["calls"], counts["direct"], counts["pairs"]), ("call", "edge", "pair")
    )
    scope = (
        f"{about['model']['name']} read {trajectories} with {calls}. "
        f"The {about['settings']['oracle']} oracle finds {edges} among {pairs} of calls."
    )
    # Of the other scorers, only those that could be scored get a sentence here.
    shown = (n for n in SCORERS if n == "probe" or tested(evidence_of(results, n).score))
    findings = [results["finding"][name]["sentence"] for name in shown]
    evidence = "table-ladder" if ladder(results).rows else "table-record"
    return Overview(scope, findings, evidence, list(_steps(results)), list(_trust(results)))


def _steps(results: Results) -> Iterator[Step]:
    columns = [_outcomes(evidence_of(results, name), results["finding"][name]) for name in SCORERS]
    for baseline, rung in {"chance": 1, **BASELINES}.items():
        yield Step(rung, baseline, [own.get(baseline, Outcome("not tested")) for own in columns])


def _outcomes(evidence: Evidence, finding: ScorerFinding) -> dict[str, Outcome]:
    def outcome(rung: int, said: str, figure: str) -> Outcome:
        return Outcome("unsure" if said == "yes" and rung > finding["rung"] else said, figure)

    by_baseline, miss = {}, "no" if finding["stopped"] == "missed" else "unclear"
    if swap := swap_of(evidence):
        by_baseline["chance"] = outcome(1, "yes" if swap["p"] <= LEVEL else miss, "")
    for baseline, contrast in contrasts_of(evidence).items():
        # An earlier release judged by AUROC, and its finding is kept.
        bits = contrast["bits"]
        is_won = is_gain(bits) if bits else contrast["gain"]["ci"][0] > 0
        gain = str(Number(bits["delta"], form="+.3f")) if bits else ""
        by_baseline[baseline] = outcome(BASELINES[baseline], "yes" if is_won else miss, gain)
    return by_baseline


def _trust(results: Results) -> Iterator[Claim]:
    about = results["about"]
    oracle, groups = about["settings"]["oracle"], about["counts"]["groups"]
    tested_on = f"Every score is out of fold, over {counted(groups, 'group')} of tasks."
    if grouping := about["grouping"]:
        tested_on += f" {grouping['twin_share']:.0%} of the tested calls also occur in training."
    yield Claim(tested_on, "table-record")
    own_limits = limits(results)
    yield from (Claim(limit, "table-limits") for limit in own_limits.values())
    evidence = "table-oracles" if oracles(results).rows else "table-record"
    if oracle == CAUSAL:
        yield Claim(
            "The edges are the outputs that the model needs to predict each call.", evidence
        )
    elif "Edges" not in own_limits:
        yield Claim("The edges came with the logs or from your code, and count as true.", evidence)
    if about["on_policy"]:
        yield Claim("The model wrote these calls itself.", "table-record")
    else:
        yield Claim("The model read these calls, and did not choose them.", "table-record")
    if rows := skipped(results).rows:
        yield Claim(
            f"What was left out or not testable is listed in {counted(len(rows), 'note')}.",
            "table-skipped",
        )


def example_call(results: Results, graphs: ExplorerData) -> list[str]:
    """Describe an early call with an edge and several candidates, whatever its scores."""
    scorer, first, candidates = best_scorer(results), 0, []
    for trajectory in graphs["trajectories"][:5]:
        pairs = np.array(trajectory["pairs"])
        candidates += [(min(j, 4), trajectory, first, j) for _, j, hops in pairs if hops == 1]
        first += len(pairs)
    if not (candidates and (scores := graphs["scores"].get(f"direct/{scorer}"))):
        return []
    _, trajectory, first, target = max(candidates, key=lambda candidate: candidate[0])
    rows = enumerate(trajectory["pairs"], first)
    _, source, hops = max((scores[row], i, hops) for row, (i, j, hops) in rows if j == target)
    calls, name = (
        trajectory["calls"],
        {"pooled": "The paper's probe"}.get(scorer, scorer.capitalize()),
    )
    call = displayable(f"{calls[target]['tool']} {calls[target]['arguments']}")
    return [
        f"For example, in {shorten(trajectory['id'], 24)}, call {target} is {shorten(call, 64)}.",
        f"{name} ranks call {source}, {shorten(calls[source]['tool'], 24)}, first among its "
        f"possible sources. The oracle {'agrees' if hops == 1 else 'disagrees'}.",
    ]
