"""What the log's text says of a pair of calls, with no model."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from edgeprobe.graphs.pairs import PairTable
from edgeprobe.graphs.values import normalise, words
from edgeprobe.logs.trajectory import Step, Trajectory
from edgeprobe.utils.arrays import Floats, Ints
from edgeprobe.utils.files import sha256

_GRAM_LENGTHS = (3, 4, 6, 8, 12)


def lengths(table: PairTable, trajectories: Sequence[Trajectory]) -> Floats:
    """Return the log lengths of the source's output and of both calls' arguments: (pairs, 3)."""
    by_pair = np.zeros((len(table), 3))
    for rows, trajectory in _by_trajectory(table, trajectories):
        sizes = np.log1p([(len(s.output or ""), len(_arguments(s))) for s in trajectory.steps()])
        by_pair[rows] = np.column_stack([sizes[table.i[rows]], sizes[table.j[rows], 1]])
    return by_pair


def argument_overlap(table: PairTable, trajectories: Sequence[Trajectory]) -> Floats:
    """Return, for each n, the share and log count of j's argument n-grams in i's output."""
    overlaps = np.zeros((len(table), len(_GRAM_LENGTHS), 2))
    for rows, trajectory in _by_trajectory(table, trajectories):
        steps = trajectory.steps()
        outputs = [normalise(step.output or "") for step in steps]
        arguments = [_arguments(step) for step in steps]
        for column, n in enumerate(_GRAM_LENGTHS):
            offered, wanted = ([_grams(t, n) for t in texts] for texts in (outputs, arguments))
            for row, i, j in zip(rows, table.i[rows], table.j[rows], strict=True):
                shared = len(offered[i] & wanted[j])
                overlaps[row, column] = shared / max(len(wanted[j]), 1), np.log1p(shared)
    return overlaps.reshape(len(table), -1)


def user_overlap(table: PairTable, trajectories: Sequence[Trajectory]) -> Floats:
    """Return how many of the user's words before call j stand in call i: (pairs, 8).

    The user's last message and all their messages are each set against i's output and its
    arguments. Each count is given as a log, and as its shortfall from the best earlier call's.
    """
    counts = np.zeros((len(table), 4))
    for rows, trajectory in _by_trajectory(table, trajectories):
        steps, last, every, said = trajectory.steps(), set[str](), set[str](), []
        for message in trajectory.messages:
            if message.written_by == "user":
                every = every | (last := words(message.content))
            said += [(last, every)] * len(message.calls)
        sources = [(words(step.output or ""), words(_arguments(step))) for step in steps]
        for row, i, j in zip(rows, table.i[rows], table.j[rows], strict=True):
            counts[row] = [len(user & source) for user in said[j] for source in sources[i]]
    logs, targets = np.log1p(counts), table.rows[:, 1]
    best = np.zeros((targets.max() + 1, 4))
    np.maximum.at(best, targets, logs)
    return np.hstack([logs, logs - best[targets]])


def hashed(texts: Sequence[str], width: int, seed: int) -> Floats:
    """Return a random vector for each text, shared by identical texts and by no others."""
    digests = (int(sha256(text.encode()), 16) for text in texts)
    draws = [np.random.default_rng([seed, d]).standard_normal(width, np.float32) for d in digests]
    return np.array(draws)


def _by_trajectory(
    table: PairTable, trajectories: Sequence[Trajectory]
) -> Iterator[tuple[Ints, Trajectory]]:
    return ((rows, trajectories[table.trajectory[rows[0]]]) for rows in table.by_trajectory())


def _arguments(step: Step) -> str:
    return normalise(json.dumps(step.call.arguments, ensure_ascii=False))


def _grams(text: str, n: int) -> set[str]:
    return {text[start : start + n] for start in range(len(text) - n + 1)}
