"""Comparisons that need only the saved results."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, cast

import numpy as np
from scipy.stats import spearmanr

from edgeprobe.experiments.comparison.members import Member, difference, label_difference
from edgeprobe.graphs.pairs import TARGETS
from edgeprobe.results.comparison import (
    Auroc,
    BothProbes,
    Depth,
    Depths,
    KeptApart,
    RunSummary,
    Seeds,
    Sized,
    Spread,
    Trend,
)
from edgeprobe.results.estimates import Difference, Measures, Score, tested
from edgeprobe.results.questions import Layer
from edgeprobe.results.run import Results, baselines_of
from edgeprobe.utils.layers import PAPER_DEPTHS, layer_at

# What runs of different models must share. Their layers' numbers mean other depths anyway.
_BUT_LAYERS = ("oracle", "site", "grouping", "folds", "C")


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
        choices=member.choices,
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
    sets = _sets(members, lambda m: (m.model, m.benchmark, *m.choices.values()))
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


def _on_one_log(members: Sequence[Member]) -> list[list[Member]]:
    """Return the sets of runs that differ in nothing but their model."""
    sets = _sets(members, lambda m: (m.logs, *(m.choices[key] for key in _BUT_LAYERS)))
    return [alike for alike in sets if len({member.model for member in alike}) > 1]


def models(members: Sequence[Member]) -> list[list[BothProbes]]:
    """Set both probes side by side, for runs that read the same conversations."""

    def both(member: Member) -> Iterator[BothProbes]:
        if relational := tested(member.results.get("relational")):
            paper = relational["baselines"]["paper"]
            attention = {key: value for key, value in relational.items() if key in paper}
            yield BothProbes(name=member.name, attention=cast(Measures, attention), paper=paper)

    sets = ([row for member in alike for row in both(member)] for alike in _on_one_log(members))
    return [rows for rows in sets if len(rows) > 1]


def sizes(members: Sequence[Member]) -> list[list[Sized]]:
    """Return the finding by parameter count, for each log that models of several sizes read."""

    def sized(member: Member) -> Iterator[Sized]:
        if parameters := member.about["model"].get("parameters"):
            yield Sized(
                name=member.name,
                parameters=parameters,
                direct=_auroc(tested(member.results.get("direct"))),
                bits=gains_in_bits(member.results),
            )

    sets = ([row for member in alike for row in sized(member)] for alike in _on_one_log(members))
    return [
        sorted(rows, key=lambda row: row["parameters"])
        for rows in sets
        if len({row["parameters"] for row in rows}) > 1
    ]


def gains_in_bits(results: Results) -> dict[str, Difference]:
    """Return each scorer's gain over position, tool names and lengths, where it was measured."""
    ladder: Any = tested(results.get("ladder")) or {}
    contrasts = {scorer: tested(ladder.get(scorer)) for scorer in results["finding"]}
    shapes = {scorer: own and tested(own["shape"]) for scorer, own in contrasts.items()}
    return {
        scorer: bits for scorer, shape in shapes.items() if shape and (bits := shape.get("bits"))
    }


def kept_apart(members: Sequence[Member]) -> Iterator[KeptApart]:
    """Yield the runs that would be averaged, or drawn as one curve, if their settings agreed."""
    for alike in _sets(members, lambda member: (member.model, member.benchmark)):
        if len({member.logs for member in alike}) > 1 and (reason := difference(alike)):
            yield KeptApart(part="seeds", runs=[member.name for member in alike], reason=reason)
    for alike in _sets(members, lambda member: member.logs):
        if len({member.model for member in alike}) == 1:
            continue
        names = [member.name for member in alike]
        if reason := difference(alike, _BUT_LAYERS):
            yield KeptApart(part="models", runs=names, reason=reason)
        if unsized := [m.name for m in alike if not m.about["model"].get("parameters")]:
            yield KeptApart(part="sizes", runs=unsized, reason="no parameter count is recorded")


def trends(members: Sequence[Member]) -> Iterator[Trend]:
    """Yield the paper's Figure 4 for each model. A benchmark's seeds make one point."""
    for of_model in _sets(members, lambda member: member.model):
        benchmarks, powered = defaultdict(list), []
        for member in of_model:
            probe, point = member.results.get("transitive"), _point(describe(member))
            if point and probe and probe["status"] == "ok":
                benchmarks[member.benchmark].append(point)
                powered.append(member)
        points = [np.mean(alike, axis=0) for alike in benchmarks.values()]
        model, count = of_model[0].about["model"]["name"], len(points)
        if count < 3 or not np.ptp(points, axis=0).all():
            reason = f"it takes three powered benchmarks that differ, and there are {count}"
            yield Trend(model=model, benchmarks=count, status="not testable", reason=reason)
        elif unlike := _why_no_trend(powered):
            yield Trend(model=model, benchmarks=count, status="not testable", reason=unlike)
        else:
            rho = float(spearmanr(*np.transpose(points)).statistic)
            yield Trend(model=model, benchmarks=count, status="descriptive", spearman=rho)


def _why_no_trend(members: Sequence[Member]) -> str | None:
    """As in the paper, each benchmark may have its own site. Its size decides its folds."""
    reasons = [difference(alike) for alike in _sets(members, lambda member: member.benchmark)]
    reasons += [label_difference(members), difference(members, ("grouping", "C", "layers"))]
    return next(filter(None, reasons), None)


def _point(row: RunSummary) -> tuple[float, float] | None:
    position, gap = row["position"], row["residual_minus_position"]
    return (position["auroc"], gap["delta"]) if position and gap else None
