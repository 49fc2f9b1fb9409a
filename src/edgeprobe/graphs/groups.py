"""Which trajectories must stay together in a fold or a resample."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import chain

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.values import SHORTEST_MATCH, call_text, leaves
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.utils.arrays import Ints

# Shared entities may join at most this share of the tasks into one group, or this many.
_LARGEST_SHARE, _LARGEST_COUNT = 0.2, 3
# An id that this share of the tasks pass is one entity behind nearly all of them.
_NEARLY_ALL = 0.8
# A digit or an at sign, but no decimal number.
_ID_LIKE = re.compile(r"(?!-?\d+\.\d+$).*[\d@]")


def assign_groups(trajectories: Sequence[Trajectory], *group_by: str) -> Ints:
    """Return a group number for each trajectory: by "entity", by "task", or by a field."""
    groups = _by_fields(trajectories, set(group_by) - {"task"})
    return join_entities(trajectories, groups)[0] if "entity" in group_by else groups


def join_entities(trajectories: Sequence[Trajectory], tasks: Ints) -> tuple[Ints, list[str]]:
    """Join tasks that pass one rare id, and return the groups and the arguments that joined them.

    Arguments are taken one at a time, the most specific first. One whose values would chain too
    many tasks together, as a catalogue's product ids do, is passed over. No label is read.
    """
    most = max(_LARGEST_SHARE * len(np.unique(tasks)), _LARGEST_COUNT)
    holders: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for task, trajectory in zip(tasks.tolist(), trajectories, strict=True):
        for leaf in (leaf for s in trajectory.steps() for leaf in leaves(s.call.arguments)):
            if len(leaf.text) >= SHORTEST_MATCH and _ID_LIKE.match(leaf.text):
                holders[leaf.key][leaf.text].add(task)
    links = {
        key: [(min(held), task) for held in values.values() if len(held) <= most for task in held]
        for key, values in holders.items()
    }

    def joined(groups: Ints, key: str) -> Ints:
        ends = groups[np.reshape(links[key], (-1, 2)).astype(int)]
        graph = coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(len(tasks),) * 2)
        labels: Ints = connected_components(graph, directed=False)[1][groups]
        return labels

    alone: Ints = np.arange(len(tasks))
    groups, used = alone, []
    for largest, key in sorted((np.bincount(joined(alone, key)).max(), key) for key in links):
        # Together, arguments may not chain much further than one does alone.
        allowed = min(max(largest, np.bincount(groups).max(), most / 2), most)
        tried = joined(groups, key)
        if len(np.unique(tried)) < len(np.unique(groups)) and np.bincount(tried).max() <= allowed:
            groups = tried
            used.append(key)
    commonest = max(
        (len(held) for values in holders.values() for held in values.values()), default=0
    )
    if commonest > _NEARLY_ALL * len(np.unique(tasks)):
        # If that entity's calls are most of what recurs, joining by others only costs groups.
        texts = [
            [call_text(step.call) for step in t.steps() if step.call.arguments]
            for t in trajectories
        ]
        owners = np.repeat(tasks, [len(own) for own in texts])
        before, after = (twin_share([*chain(*texts)], folds) for folds in (owners, groups[owners]))
        used = used if after <= before / 2 else []
    return groups[tasks].astype(np.int64) if used else tasks, sorted(used)


def twin_share(texts: Sequence[str], folds: Ints) -> float:
    """Return the share of calls that have an identical one in another fold."""
    seen_in = defaultdict(set)
    for text, fold in zip(texts, folds.tolist(), strict=True):
        seen_in[text].add(fold)
    return sum(len(seen_in[text]) > 1 for text in texts) / max(len(texts), 1)


def _by_fields(trajectories: Sequence[Trajectory], fields: set[str]) -> Ints:
    """Join trials of a task, copies and continuations of a conversation, and equal fields."""
    groups = DisjointSet(range(len(trajectories)))
    first_with: dict[Hashable, int] = {}
    histories = [_histories(trajectory) for trajectory in trajectories]
    ending_at = {history[-1]: k for k, history in enumerate(histories) if len(history) > 1}
    for k, trajectory in enumerate(trajectories):
        keys = [("task", trajectory.task)]
        if len(histories[k]) > 1:
            keys += [item for item in trajectory.meta.items() if item[0] in fields]
        for key in keys:
            groups.merge(k, first_with.setdefault(key, k))
        for history in histories[k]:
            groups.merge(k, ending_at.get(history, k))
    return np.array([groups[k] for k in range(len(trajectories))], dtype=np.int64)


def _histories(trajectory: Trajectory) -> list[int]:
    """Return, for each call, a hash of the conversation up to and including its turn."""
    fingerprint = 0
    histories = []
    for message in trajectory.messages:
        fingerprint = hash((fingerprint, message.model_dump_json(exclude={"time"})))
        histories += [fingerprint] * len(message.calls)
    return histories


def check_field(trajectories: Sequence[Trajectory], name: str) -> None:
    for trajectory in trajectories:
        if name not in ("entity", "task", *trajectory.meta) and len(trajectory.steps()) > 1:
            raise EdgeprobeError(
                f"{trajectory.where()} has no field {name!r} to group by. "
                f"Choose one of {', '.join(['entity', 'task', *trajectory.meta])}."
            )
