"""The mean of values that each belong to two tasks."""

import numpy as np
from scipy.special import stdtrit

from edgeprobe.results.estimates import LEVEL, Interval, Mean
from edgeprobe.utils.arrays import Floats, Ints


def dyadic_mean(values: Floats, tasks: Ints, scanned: int = 1) -> Mean:
    """Return the mean with a dyadic cluster-robust interval. `tasks` has shape (values, 2).

    Two values may be correlated if they share a task. The interval is never shorter than that for
    independent values. `scanned` is how many such means are looked at together.
    """
    count, errors = len(values), values - values.mean()
    shares = (tasks[:, None, :, None] == tasks[None, :, None]).any(axis=(2, 3))
    # The errors are from the sample's own mean, which takes up the sharing couples' part.
    variance = errors @ shares @ errors / max(count**2 - shares.sum(), count)
    error = max(variance, errors @ errors / (count * (count - 1))) ** 0.5
    # The tasks that the values are spread over, in effect. Each value needs two.
    uses = np.unique(tasks, return_counts=True)[1]
    freedom = max(uses.sum() ** 2 / (uses**2).sum() / 2 - 1, 1)

    def interval(level: float) -> Interval:
        reach = float(error * stdtrit(freedom, 1 - level / 2))
        return values.mean() - reach, values.mean() + reach

    return Mean(mean=values.mean(), ci=interval(LEVEL), ci_simultaneous=interval(LEVEL / scanned))
