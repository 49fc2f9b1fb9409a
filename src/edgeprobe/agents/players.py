"""Playing many tasks, one at a time or on threads."""

import copy
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Protocol, TypeVar

from edgeprobe.agents.environment import Environment
from edgeprobe.agents.environments import NAMES, make_environment
from edgeprobe.agents.loop import AgentLoop
from edgeprobe.agents.rollout import RolloutOptions, build_loop
from edgeprobe.errors import EdgeprobeError, first_line
from edgeprobe.logs.trajectory import Sampling, Setup, Trajectory
from edgeprobe.models.choice import ModelChoice

CONCURRENCY = 16
# Each episode holds a connection, and many systems allow a process 1,024 open files.
_MOST_AT_ONCE = 512

T = TypeVar("T")


class Players(Protocol):
    @property
    def setup(self) -> Setup: ...

    def task_ids(self) -> list[str]: ...

    def play(self, tasks: Sequence[str]) -> Generator[Trajectory, None, None]:
        """Yield each task's trajectory as it ends, in any order."""


class LocalPlayers:
    """Episodes in this process. Its threads share the policies, and each has an environment."""

    def __init__(
        self,
        loop: AgentLoop,
        concurrency: int = 1,
        new_environment: Callable[[], Environment] | None = None,
    ) -> None:
        self.setup, self._loop, self._concurrency = loop.setup, loop, concurrency
        self._new_environment = new_environment or partial(copy.copy, loop.environment)
        self._places = threading.Semaphore(concurrency)
        self._thread = threading.local()

    def task_ids(self) -> list[str]:
        return [str(task) for task in self._loop.environment.task_ids()]

    def attempt(self, task: str) -> Trajectory:
        """Play one task. Any thread may call this, and waits if enough others are playing."""
        return self._run_one(partial(AgentLoop.attempt, task_id=task))

    def play(self, tasks: Sequence[str]) -> Generator[Trajectory, None, None]:
        return self.run([partial(AgentLoop.attempt, task_id=task) for task in tasks])

    def run(self, episodes: Sequence[Callable[[AgentLoop], T]]) -> Generator[T, None, None]:
        """Call each episode with a loop that is free, and yield the results in any order."""
        if self._concurrency == 1:
            yield from map(self._run_one, episodes)
            return
        waiting, stopped = SimpleQueue[Callable[[AgentLoop], T]](), threading.Event()
        ended = SimpleQueue[T | BaseException]()
        for episode in episodes:
            waiting.put(episode)

        def work() -> None:
            try:
                with suppress(Empty):
                    while not stopped.is_set():
                        ended.put(self._run_one(waiting.get_nowait()))
            except BaseException as error:
                stopped.set()
                ended.put(error)

        try:
            # Not an executor's threads, for which Ctrl-C would wait until their requests end.
            for _ in episodes[: self._concurrency]:
                threading.Thread(target=work, daemon=True).start()
            for _ in episodes:
                if isinstance(result := ended.get(), BaseException):
                    raise result
                yield result
        finally:
            stopped.set()

    def close(self) -> None:
        self._loop.close()

    def _run_one(self, episode: Callable[[AgentLoop], T]) -> T:
        with self._places:
            if self._concurrency == 1:
                return episode(self._loop)
            if not hasattr(self._thread, "loop"):
                self._thread.loop = replace(self._loop, environment=self._new_environment())
            return episode(self._thread.loop)


@dataclass(frozen=True)
class Cast:
    """All that is needed to set up the players, in this process or on a worker."""

    options: RolloutOptions
    model: ModelChoice
    sampling: Sampling
    concurrency: int | None = None

    def players(self) -> LocalPlayers:
        if self.concurrency is not None and self.concurrency not in range(1, _MOST_AT_ONCE + 1):
            raise EdgeprobeError(f"--concurrency takes a number from 1 to {_MOST_AT_ONCE}.")
        options, environment = self.options, self.options.environment
        is_served = options.server and (options.user_server or not options.user_model)
        if (self.concurrency or 1) > 1 and not is_served:
            raise EdgeprobeError(
                "A local model plays one task at a time. Serve it and give --server (and "
                "--user-server for a --user-model), or use --shard or --scheduler."
            )
        loop = build_loop(options, self.model, self.sampling)
        if environment in NAMES:
            # A shallow copy shares the tasks, and `start` gives it a state of its own.
            return LocalPlayers(loop, self.concurrency or (CONCURRENCY if is_served else 1))
        # A user's environment may keep state outside itself, so it gets threads only if asked.
        return LocalPlayers(loop, self.concurrency or 1, partial(_another, environment))


def _another(environment: str | Environment) -> Environment:
    if isinstance(environment, str):
        return make_environment(environment, None, run_tool_code=False)
    try:
        return copy.deepcopy(environment)
    except TypeError as error:
        raise EdgeprobeError(
            f"Cannot copy the environment for each thread: {first_line(error)}. "
            "Give it as module:Class, or drop --concurrency."
        ) from error
