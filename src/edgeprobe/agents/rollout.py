"""Setting up a rollout's environment and policies, and counting what it gave."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from edgeprobe.agents.environment import Environment
from edgeprobe.agents.environments import make_environment, recorded_split
from edgeprobe.agents.loop import AgentLoop, Policy
from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.logs.trajectory import Sampling, Setup, Trajectory, failure_of
from edgeprobe.models.choice import Model, ModelChoice, Tokenizer
from edgeprobe.utils.files import StrPath, file_sha256


class RolloutSummary(TypedDict):
    tasks: int
    # None where the environment gives no reward.
    succeeded: int | None
    calls: int
    malformed_calls: int
    # The agent's turns that the token limit cut off.
    cut_turns: int
    tasks_with_an_edge: int
    outcomes: dict[str, int]
    # The reason, for each task that failed.
    failures: dict[str, str]


@dataclass(frozen=True)
class RolloutOptions:
    """Where the agent runs, and who plays beside it."""

    environment: str | Environment
    tasks: StrPath | None = None
    run_tool_code: bool = False
    server: str | None = None
    user_server: str | None = None
    timeout: float = 600
    retries: int = 3
    user_model: "Model | None" = None
    user_tokenizer: "Tokenizer | None" = None
    split: str | None = None


def build_loop(options: RolloutOptions, model: ModelChoice, sampling: Sampling) -> AgentLoop:
    if options.timeout <= 0 or options.retries < 0:
        raise EdgeprobeError("--timeout must be above 0, and --retries 0 or more.")
    if options.server and model.template.file:
        raise EdgeprobeError("A server applies its own chat template. Drop --chat-template.")
    if options.server and model.revision:
        raise EdgeprobeError(
            "A server runs the revision that it was started with. Drop --revision."
        )
    tasks = Path(options.tasks) if options.tasks else None
    environment = options.environment
    name = environment if isinstance(environment, str) else type(environment).__name__
    split = recorded_split(name, options.split)
    if isinstance(environment, str):
        environment = make_environment(
            name, tasks, run_tool_code=options.run_tool_code, split=split
        )

    def policy(choice: ModelChoice, url: str | None, twin: Any = None) -> Policy:
        if url:
            from edgeprobe.agents.server import ServerPolicy

            arguments = choice.template.arguments
            return ServerPolicy(
                url, choice.name, sampling, arguments, options.timeout, options.retries
            )

        from edgeprobe.agents.local import LocalPolicy

        return LocalPolicy(choice, sampling, twin)

    agent, user = policy(model, options.server), None
    if environment._has_user and options.user_model:
        other = ModelChoice(
            options.user_model, model.device, model.dtype, tokenizer=options.user_tokenizer
        )
        user = policy(other, options.user_server)
    elif environment._has_user:
        # The agent's weights, with a cache of its own.
        user = policy(model, options.user_server or options.server, agent)
    elif options.user_model or options.user_server:
        raise EdgeprobeError(f"{name} has no simulated user. Drop --user-model and --user-server.")
    setup = Setup(
        environment=name,
        tasks_sha256=file_sha256(tasks) if tasks else None,
        split=split,
        agent=agent.author,
        user=user.author if user else None,
        sampling=sampling,
    )
    return AgentLoop(setup, environment, agent, user)


def summarise(trajectories: list[Trajectory]) -> RolloutSummary:
    rollouts = [t.rollout for t in trajectories if t.rollout]
    rewards = [t.reward for t in trajectories if t.reward is not None]
    return {
        "tasks": len(trajectories),
        "succeeded": sum(reward >= 1 for reward in rewards) if rewards else None,
        "calls": sum(len(t.steps()) for t in trajectories),
        "malformed_calls": sum(rollout.malformed_calls for rollout in rollouts),
        "cut_turns": sum(rollout.cut_turns for rollout in rollouts),
        "tasks_with_an_edge": sum(bool(t.edges or find_edges(t)) for t in trajectories),
        "outcomes": dict(Counter(rollout.outcome for rollout in rollouts)),
        "failures": {t.task: failure_of(t) for t in trajectories if failure_of(t)},
    }
