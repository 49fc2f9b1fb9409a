"""A capture on a Dask cluster. Workers only compute, so they need not see the run folder."""

import gc
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from edgeprobe.capturing.plan import Plan
from edgeprobe.capturing.runner import Local, Weights
from edgeprobe.capturing.spans import SpanValues, read_spans
from edgeprobe.errors import EdgeprobeError
from edgeprobe.models.tokens import PassLimits
from edgeprobe.utils.cluster import dask_client
from edgeprobe.utils.devices import choose_device, choose_dtype
from edgeprobe.utils.progress import Advance

# A lost worker costs one task, and each task runs up to two passes that its neighbours run too.
_PASSES_A_TASK = 16
_FEWEST_TASKS_A_WORKER, _MOST_TASKS = 3, 2000


@contextmanager
def open_cluster(scheduler: str | None) -> Iterator["Cluster | None"]:
    if scheduler is None:
        yield None
        return
    with dask_client(scheduler) as client:
        yield Cluster(client)


@dataclass(frozen=True)
class Cluster:
    client: Any

    def dtype(self, name: str, device: str) -> str:
        return str(self.client.submit(_dtype, name, device, pure=False).result())

    def runner(self, weights: Weights, revision: str | None = None) -> "_Workers":
        return _Workers(self.client, _Job(weights, repr(weights)), revision)


@dataclass(frozen=True)
class _Job:
    weights: Weights
    model_key: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class _Workers:
    def __init__(self, client: Any, job: _Job, revision: str | None) -> None:
        self._client, self._job, self._revision = client, job, revision

    @property
    def limits(self) -> PassLimits:
        return self._described[0]

    @property
    def revision(self) -> str:
        return self._revision or self._described[1]

    def task_count(self, tokens: int) -> int:
        by_size = tokens // (_PASSES_A_TASK * self.limits.chunk_tokens)
        return min(max(by_size, _FEWEST_TASKS_A_WORKER * len(self._client.nthreads())), _MOST_TASKS)

    def read(self, plans: Sequence[Plan], advance: Advance) -> Iterator[tuple[int, SpanValues]]:
        from distributed import as_completed

        task = partial(_read, self._job, self.revision, self.limits)
        futures = self._client.map(task, plans, key="capture", pure=False)
        sizes = {future.key: plan.tokens for future, plan in zip(futures, plans, strict=True)}
        for future in as_completed(futures, loop=self._client.loop):
            yield from future.result()
            future.release()
            advance(sizes[future.key])

    @cached_property
    def _described(self) -> tuple[PassLimits, str]:
        described: tuple[PassLimits, str] = self._client.submit(
            _describe, self._job, pure=False
        ).result()
        return described


class _WorkerState:
    """A worker's one model, with its cache. Its threads take turns."""

    lock = threading.Lock()
    job: _Job | None = None
    runner: Local | None = None

    @classmethod
    def runner_for(cls, job: _Job) -> Local:
        if not (cls.job and cls.runner) or cls.job.model_key != job.model_key:
            cls.runner = Local(job.weights)
            gc.collect()
        elif cls.job.id != job.id:
            # The same tokens were run in other passes, with other rounding.
            cls.runner.engine.forget()
        cls.job = job
        return cls.runner


def _dtype(name: str, device: str) -> str:
    return choose_dtype(name, choose_device(device))


def _describe(job: _Job) -> tuple[PassLimits, str]:
    with _WorkerState.lock:
        runner = _WorkerState.runner_for(job)
        return runner.limits, runner.revision


def _read(job: _Job, revision: str, limits: PassLimits, plan: Plan) -> list[tuple[int, SpanValues]]:
    with _WorkerState.lock:
        runner = _WorkerState.runner_for(job)
        own = runner.revision, runner.limits.shares, runner.limits.batches
        if own != (revision, limits.shares, limits.batches):
            raise EdgeprobeError(
                f"A worker's model is not the run's ({runner.revision} against {revision}), or "
                "runs in another way. Give every worker the same model files and packages."
            )
        return list(read_spans(runner.engine, plan))
