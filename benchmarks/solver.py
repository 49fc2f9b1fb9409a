"""The solver beside the paper's scikit-learn loop, which fits a sample and is extrapolated.

python benchmarks/solver.py                    Table 1's random-label control, synthetic
python benchmarks/solver.py --run DIR          the same on a run's activations
python benchmarks/solver.py --tasks 1000 --folds 20 --sample 0      ToolHop's size
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from edgeprobe import cross_validate
from edgeprobe.experiments.analysis import open_study
from edgeprobe.probes.folds import assign_folds
from edgeprobe.settings import Settings
from edgeprobe.store.folder import RunFolder

WIDTH, C = 5120, 0.01
# Trajectories as long as the paper's.
TABLE_1 = np.resize([2, 3, 4, 4, 5, 5, 6, 7, 8, 3, 2, 6, 9, 4, 3], 105)


def problem(label_vectors, rng, lengths=TABLE_1):
    """With vectors whose spectrum falls off."""
    starts = np.cumsum(lengths) - lengths
    pairs = np.concatenate(
        [s + np.column_stack(np.triu_indices(n, 1)) for s, n in zip(starts, lengths, strict=True)]
    )
    groups = np.repeat(np.arange(len(lengths)), lengths * (lengths - 1) // 2)
    factors = rng.normal(size=(lengths.sum(), 400))
    loadings = rng.normal(size=(400, WIDTH)) / np.arange(1, 401)[:, None] ** 0.5
    vectors = (factors @ loadings + rng.normal(size=(len(factors), WIDTH))).astype(np.float32)
    truth = factors[pairs[:, 0], 0] + factors[pairs[:, 1], 1] + rng.normal(size=len(pairs))
    return (
        vectors,
        pairs,
        with_shuffles(truth > np.quantile(truth, 0.75), label_vectors, rng),
        groups,
    )


def with_shuffles(labels, count, rng):
    return np.column_stack([labels, *(rng.permutation(labels) for _ in range(count - 1))])


def fit_one(rows, labels, test, **options):
    model = LogisticRegression(C=C, class_weight="balanced", **options)
    pipeline = make_pipeline(StandardScaler(), model).fit(rows[~test], labels[~test])
    return pipeline.decision_function(rows[test])


def fit_by_scipy(vectors, pairs, labels, test):
    """The same fit in float64, for shapes whose rows scikit-learn could not hold."""
    sides = []
    for calls in pairs.T:
        shares = np.bincount(calls[~test], minlength=len(vectors)) / (~test).sum()
        side = vectors - shares @ vectors
        side /= np.sqrt(np.einsum("c,cd,cd->d", shares, side, side))
        sides.append((side, calls))
    rate = labels[~test].mean()
    weights = np.where(labels, 0.5 / rate, 0.5 / (1 - rate)) * ~test

    def logits(w):
        halves = np.split(w[:-1], 2)
        return w[-1] + sum(
            (s @ half)[calls] for (s, calls), half in zip(sides, halves, strict=True)
        )

    def loss(w):
        z = logits(w)
        errors = weights * (expit(z) - labels)
        pulls = np.concatenate([np.bincount(calls, errors, len(s)) @ s for s, calls in sides])
        value = weights @ (np.logaddexp(0, z) - labels * z) + w[:-1] @ w[:-1] / (2 * C)
        return value, np.r_[pulls + w[:-1] / C, errors.sum()]

    start, options = np.zeros(2 * vectors.shape[1] + 1), {"ftol": 1e-12, "maxcor": 30}
    return logits(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)[test]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, help="a run folder, in place of synthetic vectors")
    parser.add_argument("--tasks", type=int, help="so many of 5 calls, in place of Table 1's")
    parser.add_argument("--folds", type=int, help="by default, leave one group out")
    parser.add_argument("--label-vectors", type=int, default=501)
    parser.add_argument("--sample", type=int, default=8, help="scikit-learn fits to time")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    rng, count = np.random.default_rng(0), options.label_vectors
    if options.run:
        study = open_study(RunFolder(options.run), Settings(oracle="value"), "cpu")
        vectors, pairs, groups = study.vectors, study.table.rows, study.table.group
        labels = with_shuffles(study.labels(), count, rng)
    else:
        lengths = np.full(options.tasks, 5) if options.tasks else TABLE_1
        vectors, pairs, labels, groups = problem(count, rng, lengths)
    folds = assign_folds(groups, options.folds)
    fits = (folds.max() + 1) * count
    print(f"{len(pairs):,} pairs × {2 * vectors.shape[1]:,} features, {fits:,} fits")

    started = time.perf_counter()
    logits = cross_validate(vectors, pairs, labels, groups, C, options.folds, device=options.device)
    ours = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"edgeprobe, all fits: {ours:.1f} s, resident peak {peak:.1f} GB")
    if not options.sample:
        exact = fit_by_scipy(vectors.astype(float), pairs, labels[:, -1], folds == 0)
        print(
            f"gap to SciPy's L-BFGS, in one fit: {np.abs(exact - logits[folds == 0, -1]).max():.4f}"
        )
        return

    sample = [(rng.choice(np.unique(folds)), rng.integers(count)) for _ in range(options.sample)]
    for dtype in (np.float32, np.float64):
        rows = vectors[pairs].reshape(len(pairs), -1).astype(dtype)
        started = time.perf_counter()
        for fold, column in sample:
            fit_one(rows, labels[:, column], folds == fold, max_iter=2000)
        each = (time.perf_counter() - started) / len(sample)
        print(
            f"scikit-learn in {dtype.__name__}, {len(sample)} sampled fits: {each:.2f} s each, "
            f"so {each * fits / 3600:.1f} h for all; edgeprobe is {each * fits / ours:,.0f}× faster"
        )
    gap = 0
    for fold, column in [(0, 0), *sample[:4]]:
        exact = fit_one(rows, labels[:, column], folds == fold, tol=1e-9, max_iter=20000)
        gap = max(gap, np.abs(exact - logits[folds == fold, column]).max())
    print(f"largest gap to tightly converged scikit-learn, over 5 fits: {gap:.4f}")


if __name__ == "__main__":
    main()
