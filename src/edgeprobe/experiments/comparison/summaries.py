"""Comparisons that need only the saved results."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, cast

import numpy as np
from scipy.stats import spearmanr

from edgeprobe.experiments.comparison.members import Member
from edgeprobe.graphs.pairs import TARGETS
from edgeprobe.results.comparison import (
    Auroc,
    BothProbes,
    Depth,
    Depths,
    RunSummary,
    Seeds,
    Spread,
    Trend,
)
from edgeprobe.results.estimates import Measures, Score, tested
from edgeprobe.results.questions import Layer
from edgeprobe.results.run import baselines_of
from edgeprobe.utils.layers import PAPER_DEPTHS, layer_at


def describe(member: Member) -> RunSummary:
    results, baselines = member.results, baselines_of(member.results, "direct")
    strongest = max(baselines, key=lambda name: baselines[name]["auroc"], default=None)
    position, guards = baselines_of(results, "transitive").get("position"), []
    for target in (target for target in TARGETS if target in results):
        probe = results[target]
        flags = probe["status"], probe.get("position_trivial") and "position-trivial"
        guards += [f"{target}: {flag}" for flag in flags if flag and flag != "ok"]
    gap = baselines[strongest]["residual_minus_baseline"] if strongest else None
    return RunSummary(
        name=member.name,
        model=member.about["model"]["name"],
        benchmark=member.benchmark,
        oracle=member.about["settings"]["oracle"],
        groups=member.about["counts"]["groups"],
        direct=_auroc(tested(results.get("direct"))),
        transitive=_auroc(tested(results.get("transitive"))),
        position=_auroc(position),
        residual_minus_position=position["residual_minus_baseline"] if position else None,
        strongest_baseline=strongest,
        residual_minus_strongest=gap,
        guards=guards,
        verdict=results["verdicts"].get("direct"),
        finding=results["finding"]["probe"],
    )


def _auroc(score: Score | None) -> Auroc | None:
    return Auroc(auroc=score["auroc"], ci=score["ci"]) if score else None


def _sets(members: Sequence[Member], key: Callable[[Member], Hashable]) -> list[list[Member]]:
    sets = defaultdict(list)
    for member in members:
        sets[key(member)].append(member)
    return list(sets.values())


def seeds(members: Sequence[Member]) -> list[Seeds]:
    """Summarise the runs of one model on one benchmark, each on its own trajectories."""
    sets = _sets(members, lambda member: (member.model, member.benchmark))
    return [
        Seeds(
            runs=[row["name"] for row in rows],
            direct=_spread([row["direct"] and row["direct"]["auroc"] for row in rows]),
            transitive=_spread([row["transitive"] and row["transitive"]["auroc"] for row in rows]),
            position=_spread([row["position"] and row["position"]["auroc"] for row in rows]),
            residual_minus_position=_spread([(point := _point(row)) and point[1] for row in rows]),
        )
        for alike in sets
        if len(rows := [*map(describe, alike)]) > 1
    ]


def _spread(values: list[Any]) -> Spread:
    """Return None unless every run has a value: a mean of the testable ones would flatter."""
    if None in values:
        return None
    return {"mean": float(np.mean(values)), "sd": float(np.std(values, ddof=1))}


def depths(members: Sequence[Member]) -> list[Depths]:
    def depth(at: Layer) -> Depth:
        direct, transitive = _auroc(at["direct"]), _auroc(at["transitive"])
        return Depth(layer=at["layer"], depth=at["depth"], direct=direct, transitive=transitive)

    return [
        Depths(
            name=member.name,
            profile=[*map(depth, layers["profile"])],
            matched={f"{k}/64": layer_at(k, len(layers["profile"]) - 1) for k in PAPER_DEPTHS},
        )
        for member in members
        if (layers := tested(member.results.get("layers")))
    ]


def models(members: Sequence[Member]) -> list[list[BothProbes]]:
    """Return the sets of runs that read the same conversations with different models."""
    sets = defaultdict(list)
    for member in members:
        if relational := tested(member.results.get("relational")):
            paper = relational["baselines"]["paper"]
            attention = cast(
                Measures, {key: value for key, value in relational.items() if key in paper}
            )
            sets[member.logs].append(BothProbes(name=member.name, attention=attention, paper=paper))
    return [alike for alike in sets.values() if len(alike) > 1]


def trends(members: Sequence[Member]) -> Iterator[Trend]:
    """Yield the paper's Figure 4 for each model. A benchmark's seeds make one point."""
    for of_model in _sets(members, lambda member: member.model):
        benchmarks = defaultdict(list)
        for member in of_model:
            probe, point = member.results.get("transitive"), _point(describe(member))
            if point and probe and probe["status"] == "ok":
                benchmarks[member.benchmark].append(point)
        points = [np.mean(alike, axis=0) for alike in benchmarks.values()]
        model, count = of_model[0].about["model"]["name"], len(points)
        if count < 3 or not np.ptp(points, axis=0).all():
            reason = f"it takes three powered benchmarks that differ, and there are {count}"
            yield Trend(model=model, benchmarks=count, status="not testable", reason=reason)
        else:
            rho = float(spearmanr(*np.transpose(points)).statistic)
            yield Trend(model=model, benchmarks=count, status="descriptive", spearman=rho)


def _point(row: RunSummary) -> tuple[float, float] | None:
    position, gap = row["position"], row["residual_minus_position"]
    return (position["auroc"], gap["delta"]) if position and gap else None
