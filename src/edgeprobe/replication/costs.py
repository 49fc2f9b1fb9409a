"""What each step of a plan takes. It needs a model's configuration and tokenizer, no weights."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from edgeprobe.agents.shop import shop_corpus
from edgeprobe.api.runs import dry_run
from edgeprobe.errors import EdgeprobeError
from edgeprobe.replication.plan import Plan, RunSteps
from edgeprobe.replication.progress import Progress, Step
from edgeprobe.replication.recipe import ModelEntry
from edgeprobe.results.replication import StepCost
from edgeprobe.utils.progress import log

if TYPE_CHECKING:
    from edgeprobe.experiments.preview import Preview

# A rollout file holds each token as text and as a number.
_BYTES_A_TOKEN = 10
# A minimal pair's context is run again with two donors at each of four layers.
_PATCHED_PASSES = 8


@dataclass(frozen=True)
class _Size:
    """A capture's size. The bytes are None if the model's configuration cannot be had."""

    trajectories: int
    tokens: int
    memory: int | None = None
    features: int | None = None
    disk: int | None = None
    is_estimate: bool = True


def costs(plan: Plan, progress: Progress, benchmarks: Collection[str]) -> list[StepCost]:
    sample = cache(_sample)
    known: dict[Step, dict[str, Any]] = {}
    for name in benchmarks:
        for run in plan.runs[name]:
            if size := _counted(plan, progress, run) or _guessed(plan, run, sample(run.model)):
                known |= dict(_of_run(plan, run, size))
    return [
        StepCost(
            step=step.name,
            state="done" if progress.is_done(step) else progress.failure(step) or "to do",
            tokens=(cost := known.get(step, {})).get("tokens"),
            memory_bytes=cost.get("memory"),
            disk_bytes=cost.get("disk"),
            is_estimate=cost.get("is_estimate", False),
        )
        for step in plan.steps(benchmarks)
    ]


def _preview(logs: Any, model: ModelEntry, **reading: Any) -> "Preview":
    # The preview's guards are not shown, so they get the fewest folds.
    return dry_run(logs, model=model.name, revision=model.revision, folds=2, **reading)


def _sample(model: ModelEntry) -> "Preview | None":
    """Preview a few of the shop's tasks, to learn what a call and a token take in this model."""
    try:
        return _preview(shop_corpus(3), model)
    except EdgeprobeError as error:
        log.warning("Memory and disk are not known for %s. %s", model.name, error)
        return None


def _counted(plan: Plan, progress: Progress, run: RunSteps) -> _Size | None:
    name, rollouts = run.capture.benchmark, run.capture.needs
    sources, arguments = plan.sources[name], run.capture.arguments
    logs = [step.product for step in rollouts] or sources.files
    if not logs or not all(map(progress.is_done, rollouts)):
        return None
    reading = {"tools": sources.tools, "tasks": arguments["tasks"], "limit": arguments["limit"]}
    if not (preview := progress.attempt(run.capture, lambda: _preview(logs, run.model, **reading))):
        return None
    cost = preview.cost
    return _Size(
        trajectories=preview.trajectories,
        tokens=cost.tokens_shared if cost.may_share else cost.tokens_unshared,
        memory=cost.weight_bytes + cost.cache_bytes,
        features=cost.feature_bytes,
        disk=cost.disk_bytes,
        is_estimate=False,
    )


def _guessed(plan: Plan, run: RunSteps, sample: "Preview | None") -> _Size | None:
    benchmark = plan.recipe.benchmarks[run.capture.benchmark]
    if not (guess := benchmark.guess):
        return None
    tasks = min(guess.tasks, benchmark.limit or guess.tasks)
    if sample is None:
        return _Size(tasks, tasks * guess.tokens)
    cost, calls = sample.cost, tasks * guess.calls
    return _Size(
        trajectories=tasks,
        tokens=tasks * guess.tokens,
        memory=cost.weight_bytes + cost.cache_bytes * guess.tokens // cost.longest_context,
        features=cost.feature_bytes * calls // sample.calls,
        disk=cost.disk_bytes * calls // sample.calls,
    )


def _of_run(plan: Plan, run: RunSteps, size: _Size) -> Iterator[tuple[Step, dict[str, Any]]]:
    def share(trajectories: float) -> dict[str, Any]:
        """Estimate the cost of putting so many trajectories through the model."""
        part = trajectories / size.trajectories
        disk = size.disk and round(size.disk * part)
        tokens = round(size.tokens * part)
        return {"tokens": tokens, "memory": size.memory, "disk": disk, "is_estimate": True}

    capture = share(size.trajectories) | {"is_estimate": size.is_estimate}
    yield run.capture, capture
    for rollout in run.capture.needs:
        server = plan.machine.second_server if run.is_second_model else plan.machine.server
        memory = None if server else size.memory
        yield (
            rollout,
            share(size.trajectories) | {"memory": memory, "disk": size.tokens * _BYTES_A_TOKEN},
        )
    # The first analysis that has the random-init control captures it, and the others share that.
    analyses = run.analyses.values()
    random = next((step for step in analyses if "random_init" in step.arguments["only"]), None)
    for step in analyses:
        alone = {"memory": size.features, "is_estimate": size.is_estimate}
        yield step, capture if step is random else alone
    # An edit or a patch stands near the middle, so half of a trajectory is run again.
    if perturb := run.perturb:
        count = min(perturb.arguments["limit"] or size.trajectories, size.trajectories)
        yield perturb, share(count * (1 + len({*perturb.arguments["kinds"], "none"})) / 2)
    for step in run.patches.values():
        yield step, share(step.arguments["limit"] * (1 + _PATCHED_PASSES / 2)) | {"disk": None}
