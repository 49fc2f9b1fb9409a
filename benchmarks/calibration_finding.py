"""How far the finding can be trusted, on real graphs with simulated vectors.

    python benchmarks/calibration_finding.py retail=LOG airline=LOG ... --out RUNS.jsonl

Under each of two oracles, it counts how often vectors that know nothing of the graph gain over the
shape, how often a planted signal does or the run says that it cannot tell, and how often the
interval of a gain covers the truth. Every run has the default settings, and goes through the code
of `edgeprobe analyze`. It goes on from what --out holds, and prints the counts as JSON.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from calibration import draw_tasks

from edgeprobe.experiments.gains import Gains
from edgeprobe.experiments.probing import Probing
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.graphs.pairs import PairData
from edgeprobe.logs.corpus import read_logs
from edgeprobe.probes import baselines, text_features
from edgeprobe.probes.features import pair_features
from edgeprobe.probes.folds import Fold
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.probes.planting import planted_signal
from edgeprobe.results.finding import LARGEST_UNSEEN, is_gain
from edgeprobe.settings import Settings
from edgeprobe.stats.stacking import bits, fit_logistic

WIDTH = 256
# As in a model's residuals, the k-th strongest direction has about 1/k of the strongest's variance.
SPECTRUM = np.arange(1, WIDTH + 1) ** -0.5
# Half of the variance lies in the first 12 directions. The signal takes the next two.
PLANTED_AT = [12, 13]
FRESH_GROUPS = 400


class Log:
    """A log's pairs under one oracle, with the baselines that all its runs share."""

    def __init__(self, path, oracle):
        trajectories = read_logs(Path(path)).trajectories
        graphs = [find_edges(trajectory, oracle) for trajectory in trajectories]
        self.calls = sum(len(trajectory.steps()) for trajectory in trajectories)
        self.data = PairData(trajectories, graphs, np.arange(self.calls), ("entity",))
        self.lengths = text_features.lengths(self.data.table, trajectories)
        self.study, self.shape = study_of(self.data.table, self.lengths, self.calls)
        self.gains = Gains(self.study, self.shape)


def study_of(table, lengths, calls):
    study = Probing(table, np.empty((calls, 0)), Settings(), LinearProbe())
    study.testable_targets = ["direct"]
    return study, study.fit(*baselines.shape(table, lengths))


def impostor(log, kind, rng):
    if kind == "hash":
        return text_features.hashed(log.data.call_texts, WIDTH, int(rng.integers(1 << 30)))
    noise = rng.standard_normal((log.calls, WIDTH), np.float32)
    if kind == "noise":
        return noise
    names = [name for tools in log.data.tools for name in tools]
    return text_features.hashed(names, WIDTH, int(rng.integers(1 << 30))) + noise / 10


def planted(table, baseline, rng):
    """Return vectors with a signal that is worth a tenth of the baseline's log-loss."""
    signal = planted_signal(table.labels("direct"), baseline, table.rows, LARGEST_UNSEEN, rng)
    if signal is None:
        return None
    vectors = rng.standard_normal((table.rows.max() + 1, WIDTH))
    vectors[table.rows, PLANTED_AT] = signal
    rotation = np.linalg.qr(rng.standard_normal((WIDTH, WIDTH)))[0]
    return ((vectors * SPECTRUM) @ rotation).astype(np.float32)


def power(log, rng):
    if (vectors := planted(log.study.table, log.gains.forecast().values, rng)) is None:
        return None
    contrast = log.gains.climb(log.study.fit_pairs(vectors), [[]])[0]
    if is_gain(contrast["bits"]):
        return "found"
    return "cannot tell" if (contrast["least_found"] or 1) > LARGEST_UNSEEN else "missed"


def coverage(log, rng):
    """Take the log as a population, and draw as many groups from it as it has.

    The truth is the gain of forecasts that are fitted to that draw, on a much larger one.
    """
    whole = log.study.table
    groups = np.unique(whole.group)
    picks = [*rng.choice(groups, len(groups)), *np.tile(groups, -(-FRESH_GROUPS // len(groups)))]
    origins = np.concatenate([np.flatnonzero(whole.group == group) for group in picks])
    table, lengths = draw_tasks(whole, picks), log.lengths[origins]
    if (vectors := planted(table, log.gains.forecast().values[origins], rng)) is None:
        return None
    sample, labels = table.group < len(groups), table.labels("direct")
    study, shape = study_of(table.select(sample), lengths[sample], len(vectors))
    scorer = study.fit_pairs(vectors)
    gains = Gains(study, shape)
    low, high = gains.contrast(scorer)["bits"]["ci"]

    table = replace(table, group=np.where(sample, table.group, -1))
    of_shape, of_scorer = baselines.shape(table, lengths), pair_features(vectors, table.rows)
    fits = *gains.fits_of_shape, scorer, gains.with_shape(scorer)
    features = (
        of_shape,
        baselines.scaffold(table),
        [*of_shape, baselines.loose_tool_names(table)],
        of_scorer,
        [*of_scorer, *of_shape],
    )
    known = np.column_stack([fitted.scores().values for fitted in fits])
    fresh = np.column_stack(
        [
            fitted.scorer.score_folds(parts, labels, [Fold(sample, ~sample)])[0]
            for fitted, parts in zip(fits, features, strict=True)
        ]
    )

    def loss(count):
        designs = [
            np.column_stack([np.ones(len(rows)), rows[:, :count] / known[:, :count].std(0)])
            for rows in (known, fresh)
        ]
        every = np.ones((1, len(known)), bool)
        weights = fit_logistic(designs[0], labels[sample], every, np.arange(count + 1) > 3)[0]
        return bits(labels[~sample], designs[1] @ weights).mean()

    truth = loss(3) - loss(5)
    return "too high" if truth < low else "too low" if truth > high else "covers"


def outcome(log, kind, rng):
    if kind in ("planted", "interval"):
        return (power if kind == "planted" else coverage)(log, rng)
    contrast = log.gains.contrast(log.study.fit_pairs(impostor(log, kind, rng)))
    return "gains" if is_gain(contrast["bits"]) else "no gain"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", metavar="NAME=LOG")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    torch.set_num_threads(1)  # The matrices are too small to share out.
    options.out.touch()
    runs = [json.loads(line) for line in options.out.read_text().splitlines()]
    done = {tuple(run[:3]) for run in runs}
    for given, oracle in product(options.logs, ("origin", "value")):
        name, _, path = given.partition("=")
        log, name = Log(path, oracle), f"{name}, {oracle}"
        kinds = "noise", "hash", "tool names", "planted", "interval"
        for seed, kind in product(range(options.seeds), kinds):
            if (name, kind, seed) not in done:
                rng = np.random.default_rng([seed, *f"{name} {kind}".encode()])
                runs.append([name, kind, seed, outcome(log, kind, rng) or "cannot be planted"])
                with options.out.open("a") as file:
                    file.write(json.dumps(runs[-1]) + "\n")
    counts = defaultdict(lambda: defaultdict(lambda: defaultdict(int)))
    for name, kind, _, result in runs:
        counts[name][kind][result] += 1
    print(json.dumps(counts))


if __name__ == "__main__":
    main()
