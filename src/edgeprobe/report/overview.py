"""What a report and a terminal open with: the question, the finding, and how far to trust it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgeprobe.graphs.oracles import CAUSAL, STRING_ORACLES
from edgeprobe.report.explorer import best_scorer
from edgeprobe.report.sections.finding import COMPARISONS, SCORERS, comparisons, ladder, oracles
from edgeprobe.report.sections.provenance import skipped
from edgeprobe.report.table import Number
from edgeprobe.results.explorer import ExplorerData
from edgeprobe.results.run import Results
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.numbers import counted
from edgeprobe.utils.text import shorten

QUESTION = "Does the model know which earlier tool call fed each later one?"


class Claim(NamedTuple):
    text: str
    # The id of its evidence on the page.
    evidence: str


class Outcome(NamedTuple):
    # "yes", "no" or "not tested"; "unsure" is a win that does not count, as a lower rung failed.
    answer: str
    gain: str

    def __str__(self) -> str:
        shown = "yes, but uncounted" if self.answer == "unsure" else self.answer
        return f"{shown} ({self.gain})" if self.gain else shown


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
    findings = [own["sentence"] for own in results["finding"].values()]
    evidence = "table-ladder" if ladder(results).rows else "table-record"
    return Overview(scope, findings, evidence, list(_steps(results)), list(_trust(results)))


def _steps(results: Results) -> Iterator[Step]:
    made = {name: comparisons(results, name) for name in SCORERS}
    for baseline, rung in COMPARISONS.items():
        outcomes = []
        for name, own in made.items():
            if comparison := own.get(baseline):
                win = "yes" if rung <= results["finding"][name]["rung"] else "unsure"
                gain = str(Number(comparison.gain.value, form="+.3f"))
                outcomes.append(Outcome(win if comparison.is_won else "no", gain))
            else:
                outcomes.append(Outcome("not tested", ""))
        yield Step(rung, baseline, outcomes)


def _trust(results: Results) -> Iterator[Claim]:
    about = results["about"]
    oracle, groups = about["settings"]["oracle"], about["counts"]["groups"]
    tested_on = f"Every score is out of fold, over {counted(groups, 'group')} of tasks."
    if grouping := about["grouping"]:
        tested_on += f" {grouping['twin_share']:.0%} of the tested calls also occur in training."
    yield Claim(tested_on, "table-record")
    if oracle in STRING_ORACLES:
        labels = "The edges are string matches, so this run cannot show more than copying."
    elif oracle == CAUSAL:
        labels = "The edges are the model's own: the outputs that it needs to predict each call."
    else:
        labels = "The edges came with the logs or from your code, and are taken as true."
    yield Claim(labels, "table-oracles" if oracles(results).rows else "table-record")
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
