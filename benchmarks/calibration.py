"""How often intervals cover a known truth, and how often tests fire with nothing to find.

    python benchmarks/calibration.py --retail RETAIL.json --airline AIRLINE.json --out RUNS.jsonl

A corpus is the population. A simulated run draws tasks from it, with all their trials and their
real graphs, gives each call a synthetic vector, and goes through edgeprobe's own experiments.
The truth is what a probe fitted to that run scores on a much larger, fresh draw.
Runs are added to --out as they finish; started again, it goes on from there. It prints the counts
as JSON. calibration_finding.py tests the finding.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch

from edgeprobe.agents.shop import shop_corpus
from edgeprobe.experiments.probing import Probing
from edgeprobe.experiments.questions import direct, early_failure
from edgeprobe.experiments.source_metrics import SourceMetrics, describe
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.graphs.pairs import PairData
from edgeprobe.logs.corpus import read_logs
from edgeprobe.probes import baselines
from edgeprobe.probes.crossfit import CrossFit
from edgeprobe.probes.features import columns_of, pair_features
from edgeprobe.probes.folds import Fold
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.results.estimates import LEVEL, attempt
from edgeprobe.results.verdicts import early_failure_verdict
from edgeprobe.settings import Settings
from edgeprobe.stats.auroc import auroc
from edgeprobe.stats.bootstrap import Scores
from edgeprobe.stats.choices import CandidateSets, crossings

SCENARIOS = ("noise", "position", "position and tools", "planted")
# A test's false alarms are pooled over the scenarios that are not listed here.
HAS_EFFECT = {
    **dict.fromkeys(("graph_swap", "gain over position"), SCENARIOS[2:]),
    **dict.fromkeys(("gain over scaffold", "gain over flexible scaffold"), SCENARIOS[3:]),
}
TASKS = {"retail": 40, "airline": 25, "shop": 32}
FRESH_TASKS_PER_TASK = 15
WIDTH = 96
# The fewest with which the 5% test has exactly that level.
PERMUTATIONS = 19


def population(trajectories, oracle):
    graphs = [find_edges(trajectory, oracle) for trajectory in trajectories]
    calls = sum(len(trajectory.steps()) for trajectory in trajectories)
    return PairData(trajectories, graphs, np.arange(calls), ("task",)).table


def draw_tasks(table, picks):
    """Each pick becomes a group of its own, even where a task is drawn twice."""
    parts = [np.flatnonzero(table.group == group) for group in picks]
    drawn = table.select(np.concatenate(parts))
    group = np.repeat(np.arange(len(parts)), [len(part) for part in parts])

    def renumber(numbers, owners):
        return np.unique(owners * (numbers.max() + 1) + numbers, return_inverse=True)[1]

    return replace(
        drawn,
        group=group,
        trajectory=renumber(drawn.trajectory, group),
        rows=renumber(drawn.rows, group[:, None]),
    )


def synthetic_vectors(table, scenario, rng):
    calls = table.rows.max() + 1

    def per_call(values):
        found = np.empty(calls, dtype=np.int64)
        found[table.rows] = values
        return found

    def embed(codes):
        """One random vector for each distinct code."""
        levels, codes = np.unique(codes, return_inverse=True)
        return rng.standard_normal((len(levels), WIDTH), dtype=np.float32)[codes]

    place = per_call(np.column_stack([table.i, table.j]))
    # Noise is shared along a trajectory, and between the trials of a task.
    vectors = embed(np.arange(calls)) + embed(per_call(table.trajectory[:, None]))
    vectors += embed(per_call(table.group[:, None]) * (place.max() + 1) + place)
    if scenario != "noise":
        vectors += embed(place)
    if scenario in ("position and tools", "planted"):
        vectors += 2 * embed(per_call(table.tool_codes()))
    if scenario == "planted":
        for end in table.rows.T:
            edges = np.bincount(end, table.labels("direct"), calls)
            share = edges / np.bincount(end, minlength=calls).clip(1)
            vectors += 2 * share[:, None].astype(np.float32) * embed([0])
    return vectors


def truths(table, vectors, sample):
    labels, fold = table.labels("direct"), Fold(sample, ~sample)
    table = replace(table, group=np.where(sample, table.group, -1))
    residual = pair_features(vectors, table.rows)

    def logits(features):
        return LinearProbe().score_folds(features, labels, [fold])[0]

    fresh, scores = labels[~sample], logits(residual)
    found = {
        "AUROC": auroc(fresh, scores),
        "within tool pair": auroc(fresh, scores, table.tool_pairs()[~sample]),
    }
    for name in ("position", "scaffold"):
        baseline = getattr(baselines, name)(table)
        both, alone = logits([*residual, *baseline]), logits(baseline)
        found[f"gain over {name}"] = auroc(fresh, both) - auroc(fresh, alone)
    return found


def relational_estimates(table, sample, study, rng):
    """Yield (name, interval, truth) for a probe on 12 heads, of which one may look at sources."""
    labels, fresh = table.labels("direct"), table.select(~sample)
    heads = rng.standard_normal((len(table), 12), dtype=np.float32)
    heads += rng.standard_normal((table.group.max() + 1, 12), dtype=np.float32)[table.group] / 2
    heads[:, 0] += rng.choice([0, 1.5, 3]) * labels
    scores = LinearProbe().score_folds([columns_of(heads)], labels, [Fold(sample, ~sample)])[0]
    truth = {
        "within_tool_pair": auroc(labels[~sample], scores, fresh.tool_pairs()),
        "top1": CandidateSets(fresh, labels[~sample]).won(scores).mean(),
        "crossed": crossings(fresh, labels[~sample]).won(scores).mean(),
    }
    found = describe(SourceMetrics(study).measure(study.fit(heads[sample]).scores()))
    for name, value in truth.items():
        if found[name] is not None:
            yield f"relational, {name.replace('_', ' ')}", found[f"{name}_ci"], value


def transfer_estimate(table, vectors, sample, rng):
    """Return the interval of the sample's probe on as many new tasks, as `compare` makes it."""
    labels, others = table.labels("direct"), np.unique(table.group[~sample])
    scores = LinearProbe().out_of_fold(
        pair_features(vectors, table.rows), labels, [Fold(sample, ~sample)]
    )
    rows = np.isin(table.group, rng.choice(others, table.group[sample].max() + 1, replace=False))
    bootstrap = CrossFit(table.group[rows], Settings(), LinearProbe()).bootstrap
    return bootstrap.auroc(labels[rows], Scores(scores[rows])).score()


def training_fires(study, untrained):
    """The control's vectors are made as the model's are, so training has added nothing."""
    features = (*study.fit_pairs(untrained).features, *study.position.features)
    return study.joint(study.position).minus(study.fit(*features))["ci"][0] > 0


def early_failure_fires(study, rng):
    """Tasks fail at random. The guard on sample size is lifted, as it would hide the test."""
    first = study.table.select((study.table.i == 0) & (study.table.j == 1))
    tasks = first.group.max() + 1
    failed = (rng.permutation(tasks) < tasks // 2)[first.group]
    turns = rng.integers(1, 4, first.rows.shape).cumsum(axis=1)
    horizon = early_failure.predict_failure(
        study, failed, first.group, rows=first.rows, turns=turns, tools=first.tool_codes()
    )
    return early_failure_verdict(horizon | {"status": "ok"})["answer"] == "yes"


def simulate(corpus, table, scenario, seed):
    rng = np.random.default_rng([seed, *f"{corpus} {scenario}".encode()])
    tasks, count = np.unique(table.group), TASKS[corpus]
    # Every task equally often, which takes the sampling of graphs out of the truth.
    fresh = np.tile(tasks, -(-count * FRESH_TASKS_PER_TASK // len(tasks)))
    table = draw_tasks(table, [*rng.choice(tasks, count), *fresh])
    vectors, sample = synthetic_vectors(table, scenario, rng), table.group < count
    study = Probing(table.select(sample), vectors, Settings(seed=seed), LinearProbe())
    study.testable_targets = ["direct"]

    def baseline(fitted):
        return {
            "auroc": fitted.draws().point,
            "contribution": study.joint(fitted).minus(fitted),
            "residual_minus_baseline": study.residual.minus(fitted),
        }

    shuffling = ("direct", PERMUTATIONS)
    if scenario in ("noise", "position"):
        nulls = study.residual.nulls(*shuffling)
    else:
        nulls = {"graph_swap": attempt(study.residual.graph_swap, *shuffling)}
    results = {
        "direct": direct.run(study),
        "position": baseline(study.position),
        "scaffold": baseline(study.scaffold) | {"flexible": baseline(study.flexible_scaffold)},
        "random_label": nulls,
    }
    gains = {name: results[name]["contribution"] for name in ("position", "scaffold")}
    within = study.crossfit.bootstrap.auroc(
        study.labels(), study.residual.scores(), strata=study.table.tool_pairs()
    )
    estimates = {
        "AUROC": results["direct"],
        "within tool pair": {
            "ci": results["direct"]["within_tool_pair_ci"],
            "ci_paper": within.bca(),
        },
        **{f"gain over {name}": gain for name, gain in gains.items()},
    }
    gains["flexible scaffold"] = results["scaffold"]["flexible"]["contribution"]
    outcomes = {}
    true = truths(table, vectors, sample)
    true["transfer"], estimates["transfer"] = (
        true["AUROC"],
        transfer_estimate(table, vectors, sample, rng),
    )
    for name, (low, high), truth in relational_estimates(table, sample, study, rng):
        outcomes[f"covers: {name}"] = low <= truth <= high
    for name, truth in true.items():
        for key, kind in (("ci", "covers"), ("ci_paper", "the paper's interval covers")):
            low, high = estimates[name][key]
            outcomes[f"{kind}: {name}"] = low <= truth <= high
            outcomes[f"{kind} (too high): {name}"] = truth < low
    outcomes |= {f"fires: {key}": null.get("p", 1) <= LEVEL for key, null in nulls.items()}
    outcomes |= {f"fires: gain over {name}": gain["ci"][0] > 0 for name, gain in gains.items()}
    outcomes["fires: training"] = training_fires(
        study, synthetic_vectors(study.table, scenario, rng)
    )
    outcomes["fires: early failure"] = early_failure_fires(study, rng)
    return {name: bool(outcome) for name, outcome in outcomes.items()}


def summarise(runs):
    """Return [hits, runs] for each outcome, by scenario, by corpus and in all."""
    cells = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for name, outcome in run["outcomes"].items():
            pooled = run["scenario"] not in HAS_EFFECT.get(name.removeprefix("fires: "), ())
            for column in (run["scenario"], *((run["corpus"], "all") if pooled else ())):
                cells[name][column].append(outcome)
    return {name: {c: [sum(v), len(v)] for c, v in row.items()} for name, row in cells.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--retail", type=Path, help="a τ-bench retail file")
    parser.add_argument("--airline", type=Path, help="a τ-bench airline file")
    parser.add_argument("--seeds", type=int, default=20, help="each two give 15 runs")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    torch.set_num_threads(1)  # The matrices are too small to share out.
    tables = {"shop": population(shop_corpus(400), "provided")}
    for name in ("retail", "airline"):
        if path := getattr(options, name):
            tables[name] = population(read_logs(path).trajectories, "value")

    options.out.touch()
    runs = [json.loads(line) for line in options.out.read_text().splitlines()]
    done = {(run["seed"], run["corpus"], run["scenario"]) for run in runs}
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for seed, corpus, scenario in product(seeds, tables, SCENARIOS):
        # The planted signal is the hardest case for the intervals, so it gets twice the runs.
        wanted = scenario == "planted" or seed % 2 == 0
        if wanted and (seed, corpus, scenario) not in done:
            outcomes = simulate(corpus, tables[corpus], scenario, seed)
            runs.append(
                {"seed": seed, "corpus": corpus, "scenario": scenario, "outcomes": outcomes}
            )
            with options.out.open("a") as file:
                file.write(json.dumps(runs[-1]) + "\n")
    print(json.dumps(summarise(runs)))


if __name__ == "__main__":
    main()
