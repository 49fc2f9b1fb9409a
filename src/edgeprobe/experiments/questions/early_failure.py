"""Do the first K calls tell whether the task will fail?"""

import numpy as np

from edgeprobe.errors import Untestable
from edgeprobe.experiments.probing import Probing
from edgeprobe.experiments.study import Study
from edgeprobe.probes.baselines import indicators
from edgeprobe.probes.crossfit import CrossFit
from edgeprobe.probes.features import columns_of
from edgeprobe.probes.folds import require_both_classes
from edgeprobe.results.estimates import attempt, powered, tested
from edgeprobe.results.power import FEWEST_GROUPS
from edgeprobe.results.questions import EarlyFailureResult, FailureBaseline, Horizon
from edgeprobe.utils.arrays import Bools, Ints

HORIZONS = (2, 3, 4, 5, 6)
_FULL_REWARD = 1 - 1e-6


def run(study: Study) -> EarlyFailureResult:
    without_reward = sum(trajectory.reward is None for trajectory in study.run.trajectories)
    if without_reward == len(study.run.trajectories):
        raise Untestable("no trajectory has a reward")
    horizons = {str(calls): attempt(_at_horizon, study, calls) for calls in HORIZONS}
    if not any(map(tested, horizons.values())):
        raise Untestable(horizons[str(HORIZONS[0])]["reason"])
    return EarlyFailureResult(without_reward=without_reward, horizons=horizons)


def _at_horizon(study: Study, calls: int) -> Horizon:
    """Predict failure from the first calls, on the trajectories that make so many."""
    every = study.run.trajectories
    chosen = [
        k
        for k, rows in enumerate(study.call_rows)
        if every[k].reward is not None and len(rows) >= calls and None not in rows[:calls]
    ]
    failed = np.array([(every[k].reward or 0) < _FULL_REWARD for k in chosen], dtype=bool)
    groups = study.data.groups[chosen]
    require_both_classes(failed, groups, f"trajectories with {calls} calls or more failed")
    # Nothing after call K is read, not even the trajectory's length.
    steps = [every[k].steps()[:calls] for k in chosen]
    names = np.array([[step.call.name for step in first] for first in steps], dtype=object)
    return predict_failure(
        study,
        failed,
        groups,
        rows=np.array([study.call_rows[k][:calls] for k in chosen]),
        turns=np.array([[step.turn for step in first] for first in steps]),
        tools=np.unique(names, return_inverse=True)[1].reshape(names.shape),
    )


def predict_failure(
    study: Probing, failed: Bools, groups: Ints, *, rows: Ints, turns: Ints, tools: Ints
) -> Horizon:
    """Fit the probe and its baselines. `rows`, `turns` and `tools` are (trajectories, K)."""
    vectors = study.vectors[rows]
    # With K fixed, the paper's five positional features are constant. This is what is left.
    position = columns_of(turns.astype(float))
    features = {
        "edge": [
            columns_of(vectors[:, end].mean(axis=1)) for end in np.triu_indices(rows.shape[1], 1)
        ],
        "position": [position],
        "tools": [position, indicators(groups, *tools.T)],
        "per_call": [columns_of(vectors.mean(axis=1))],
    }
    crossfit = CrossFit(groups, study.settings, study.probe)
    draws = {
        name: crossfit.bootstrap.auroc(failed, crossfit.scores(inputs, failed[:, None])[0])
        for name, inputs in features.items()
    }
    edge = draws.pop("edge")
    rarer = min(len(np.unique(groups[failed])), len(np.unique(groups[~failed])))
    lack = f"the rarer outcome is in {rarer} groups, under {FEWEST_GROUPS}"
    others = {
        n: FailureBaseline(**d.score(), edge_minus_this=edge.minus(d)) for n, d in draws.items()
    }
    return Horizon(
        **powered(lack if rarer < FEWEST_GROUPS else None),
        trajectories=len(failed),
        failed=int(failed.sum()),
        edge=edge.score(),
        position=others["position"],
        tools=others["tools"],
        per_call=others["per_call"],
    )
