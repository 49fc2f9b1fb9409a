"""Playing tasks on a Dask cluster. Workers only play, so they need not see the rollout file."""

import gc
import threading
import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from os import PathLike
from typing import Any

from edgeprobe.agents.players import Cast, LocalPlayers
from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.trajectory import Setup, Trajectory
from edgeprobe.utils.cluster import dask_client

# On a worker: each open rollout's players, by a key of that rollout's.
_PLAYERS: dict[str, LocalPlayers] = {}
_SETTING_UP = threading.Lock()


@contextmanager
def cluster_players(cast: Cast, scheduler: str) -> Iterator["_Workers"]:
    models = cast.model.model, cast.options.user_model or ""
    if not all(isinstance(model, str | PathLike) for model in models):
        raise EdgeprobeError(
            "A loaded model cannot be sent to a cluster's workers. Give its name or its folder."
        )
    key = uuid.uuid4().hex
    with dask_client(scheduler) as client:
        try:
            yield _Workers(client, cast, key)
        finally:
            # A cluster that is gone holds no weights, and its loss is reported elsewhere.
            with suppress(Exception):
                client.run(_release, key, on_error="ignore")


class _Workers:
    def __init__(self, client: Any, cast: Cast, key: str) -> None:
        self._client, self._cast, self._key = client, cast, key
        # A worker is asked, since its device decides the dtype.
        described = client.submit(_describe, cast, key, pure=False).result()
        self.setup: Setup = described[0]
        self._task_ids: list[str] = described[1]

    def task_ids(self) -> list[str]:
        return self._task_ids

    def play(self, tasks: Sequence[str]) -> Generator[Trajectory, None, None]:
        from distributed import as_completed

        attempt = partial(_attempt, self._cast, self._key, self.setup)
        futures = self._client.map(attempt, list(tasks), key=f"rollout-{self._key}", pure=False)
        try:
            for future in as_completed(futures, loop=self._client.loop):
                yield future.result()
                future.release()
        finally:
            for future in futures:
                future.release()


def _players(cast: Cast, key: str) -> LocalPlayers:
    with _SETTING_UP:
        if key not in _PLAYERS:
            # A killed command has left its weights here.
            _PLAYERS.clear()
            gc.collect()
            _PLAYERS[key] = cast.players()
        return _PLAYERS[key]


def _describe(cast: Cast, key: str) -> tuple[Setup, list[str]]:
    players = _players(cast, key)
    return players.setup, players.task_ids()


def _attempt(cast: Cast, key: str, setup: Setup, task: str) -> Trajectory:
    players = _players(cast, key)
    for name, value in setup:
        if getattr(players.setup, name) != value:
            raise EdgeprobeError(
                f"Two workers differ in their {name.replace('_sha256', ' file')}. "
                "Give all the same model files, task file and --dtype."
            )
    return players.attempt(task)


def _release(key: str) -> None:
    """Free the weights, which a capture on the same workers would have no room beside."""
    with _SETTING_UP:
        _PLAYERS.pop(key, None)
    gc.collect()
