"""All that the page shows of our own runs."""

from collections.abc import Iterator

from edgeprobe.agents import rollout
from edgeprobe.experiments.comparison.members import Member
from edgeprobe.experiments.comparison.summaries import describe, gains_in_bits
from edgeprobe.replication.claims import RULE, claims
from edgeprobe.replication.exhibits import exhibits
from edgeprobe.replication.outcomes import Outcomes, Part, at, estimate, reason_of
from edgeprobe.replication.plan import RunSteps
from edgeprobe.replication.progress import Progress, Step
from edgeprobe.results.finding import ScorerFinding
from edgeprobe.results.replication import BenchmarkRow, Finding, Replication, RunRecord, Scores
from edgeprobe.store.folder import RunFolder


def summarise(name: str, outcomes: Outcomes, progress: Progress) -> Replication:
    recipe, steps = outcomes.recipe, outcomes.plan.steps(outcomes.recipe.benchmarks)
    return Replication(
        format="edgeprobe-replication",
        version=1,
        recipe=name,
        about=" ".join(recipe.about.split()),
        main=recipe.main,
        settings={"paper": recipe.paper.model_dump(), "strict": recipe.strict.model_dump()},
        differences=[],
        choices=[" ".join(choice.split()) for choice in recipe.choices],
        claims=claims(outcomes),
        rule=RULE,
        benchmarks=[_row(outcomes, benchmark) for benchmark in recipe.benchmarks],
        exhibits=exhibits(outcomes),
        runs=list(_runs(outcomes)),
        undone={step.name: reason for step in steps if (reason := progress.why_not(step))},
    )


def _row(outcomes: Outcomes, benchmark: str) -> BenchmarkRow:
    analyses = outcomes.plan.runs[benchmark][0].analyses
    ours, strict = (outcomes.of(analyses[kind]) for kind in ("paper", "strict"))
    reasons = (reason_of(at(results, "direct")) for results in (ours, strict))
    return BenchmarkRow(
        name=benchmark,
        title=outcomes.recipe.title_of(benchmark),
        paper=None,
        ours=_scores(analyses["paper"], ours),
        strict=_scores(analyses["strict"], strict),
        finding=_finding(strict),
        reason=next(filter(None, reasons), None),
    )


def _scores(step: Step, results: Part) -> Scores | None:
    if reason_of(results):
        return None
    row = describe(Member(step.run, step.product.parent, results, step.benchmark))
    return Scores(
        direct=estimate(row["direct"]),
        transitive=estimate(row["transitive"]),
        position=estimate(row["position"]),
        gain=estimate(row["residual_minus_position"]),
        groups=row["groups"],
        site=row["choices"]["site"],
        oracle=row["oracle"],
        guards=row["guards"],
    )


def _finding(results: Part) -> dict[str, Finding]:
    if reason_of(results):
        return {}
    bits = gains_in_bits(results)
    findings: dict[str, ScorerFinding] = results["finding"]
    return {
        scorer: Finding(**finding, bits=estimate(bits.get(scorer)))
        for scorer, finding in findings.items()
    }


def _runs(outcomes: Outcomes) -> Iterator[RunRecord]:
    for benchmark, runs in outcomes.plan.runs.items():
        for run in runs:
            step = run.analyses["paper"]
            if not reason_of(about := at(outcomes.of(step), "about")):
                yield RunRecord(
                    folder=step.product.parent.relative_to(outcomes.plan.machine.out).as_posix(),
                    benchmark=benchmark,
                    model=about["model"]["name"],
                    parameters=about["model"].get("parameters"),
                    is_second_model=run.is_second_model,
                    seed=run.seed,
                    on_policy=about["on_policy"],
                    trajectories=about["counts"]["trajectories"],
                    inputs=[f"{file['name']} ({file['sha256'][:8]})" for file in about["inputs"]],
                    notes=about["notes"] | _faults(run),
                )


def _faults(run: RunSteps) -> dict[str, int]:
    """Count the rollout's tasks that did not finish."""
    if run.seed is None:
        return {}
    ends = rollout.summarise(RunFolder(run.capture.product.parent).trajectories)["outcomes"]
    return {f"tasks that ended as “{end}”": n for end, n in ends.items() if end != "finished"}
