"""Dividing a corpus among parts and workers."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from edgeprobe.capturing.sites import CallSpans
from edgeprobe.capturing.tree import by_tokens
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.models.tokens import shared_length


def divide(calls: CallSpans, trajectories: Iterable[Trajectory], count: int) -> list[list[int]]:
    """Split the calls into shares of about equal work, each of neighbouring trajectories."""
    ends = np.cumsum([0, *(len(trajectory.steps()) for trajectory in trajectories)])
    members = [
        own
        for start, stop in pairwise(ends)
        if (own := [call for call in range(start, stop) if call in calls])
    ]
    members = sorted(members, key=lambda own: by_tokens(calls[own[-1]]["call-end"].tokens))
    paths = [calls[own[-1]]["call-end"].tokens for own in members]
    # Every share runs the common prefix, so the first trajectory is not charged for it.
    neighbours = [*paths[1:2], *paths[:-1]]
    work = np.array(
        [1 + len(a) - shared_length(a, b) for a, b in zip(paths, neighbours, strict=False)]
        or [1] * len(paths)
    )
    shares: list[list[int]] = [[] for _ in range(count)]
    for own, middle in zip(members, np.cumsum(work) - work / 2, strict=True):
        shares[int(middle * count / work.sum())] += own
    return shares
