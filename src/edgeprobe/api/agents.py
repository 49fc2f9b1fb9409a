"""Letting a model act, and intervening on it."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from edgeprobe import pipeline
from edgeprobe.agents.cluster import cluster_players
from edgeprobe.agents.environment import Environment
from edgeprobe.agents.environments import file_and_choice
from edgeprobe.agents.journal import check_journal, part_file, part_files, recorded_agent
from edgeprobe.agents.players import Cast
from edgeprobe.agents.recording import roll_out
from edgeprobe.agents.rollout import RolloutOptions, RolloutSummary
from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.task_choice import GivenTasks
from edgeprobe.logs.trajectory import Sampling
from edgeprobe.models.choice import Model, ModelChoice, TemplateChoice, Tokenizer
from edgeprobe.options import SamplingOptions
from edgeprobe.results.run import Results
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.manifest import Part, read_manifest
from edgeprobe.utils.files import StrPath
from edgeprobe.utils.masking import masking
from edgeprobe.utils.output import output
from edgeprobe.utils.records import changed

if TYPE_CHECKING:
    from edgeprobe.capturing.sites import Site


def rollout(
    environment: str | Environment,
    *,
    model: Model,
    out: StrPath,
    tokenizer: "Tokenizer | None" = None,
    limit: int | None = None,
    tasks: Path | GivenTasks = None,
    split: str | None = None,
    run_tool_code: bool = False,
    server: str | None = None,
    user_model: "Model | None" = None,
    user_tokenizer: "Tokenizer | None" = None,
    user_server: str | None = None,
    timeout: float = 600,
    retries: int = 3,
    concurrency: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    chat_template: StrPath | None = None,
    template_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    dtype: str = "auto",
    revision: str | None = None,
    force: bool = False,
    show_secrets: bool = False,
    **sampling: Unpack[SamplingOptions],
) -> RolloutSummary:
    """Run a model as the agent, write its trajectories to the file `out`, and count them.

    Args:
        tasks: Only these tasks: ids, ranges and patterns, as in "148,197" or "0-119". For
            "toolhop" and "taskbench" the task file comes first, as in "ToolHop.json,0-99".
        split: The benchmark's split, such as "train" for "tau-retail".
        limit: Only the first so many of the chosen tasks.
        concurrency: How many tasks are played at once against a server. None is 16, or 1 for an
            environment of your own.
        scheduler: The address of a Dask scheduler, whose workers play the tasks.
        shard: "K/N" plays part K of N, counted from 1, into a folder beside `out`. The same call
            without it joins the parts.

    Example:
        >>> rollout("shop", model=model, tokenizer=tokenizer, out="shop.jsonl", limit=8)["calls"]
    """

    servers = server, user_server, timeout, retries
    user = user_model, user_tokenizer
    task_file, chosen = file_and_choice(environment, tasks)
    options = RolloutOptions(environment, task_file, run_tool_code, *servers, *user, split)
    template = TemplateChoice(chat_template, dict(template_args or {}))
    choice = ModelChoice(model, device, dtype, template, tokenizer, revision)
    path, inputs = Path(out), [task_file] if task_file else []
    part = None if shard is None else Part.parse(shard)
    files = [part_file(path, part), path] if part else [path, *part_files(path)]
    with masking(show_secrets), output(files[0], inputs, force=force, is_file=True):
        check_journal(path)
        if not server and (agent := next(filter(None, map(recorded_agent, files)), None)):
            choice = choice.pinned(agent.model, agent.revision)
        cast = Cast(options, choice, changed(Sampling(), sampling), concurrency)
        with cluster_players(cast, scheduler) if scheduler else closing(cast.players()) as players:
            return roll_out(players, path, limit, chosen, part)


def perturb(
    folder: StrPath,
    *,
    kinds: Iterable[str] = (),
    limit: int | None = None,
    live: str | Environment | None = None,
    tasks: StrPath | None = None,
    split: str | None = None,
    run_tool_code: bool = False,
    server: str | None = None,
    user_server: str | None = None,
    timeout: float = 600,
    retries: int = 3,
    concurrency: int | None = None,
    model: "Model | None" = None,
    tokenizer: "Tokenizer | None" = None,
    chat_template: StrPath | None = None,
    device: str = "auto",
    site: "Site | None" = None,
    force: bool = False,
    show_secrets: bool = False,
) -> Results:
    """Change one output of each trajectory, measure the decoded graph, and return the results.

    Args:
        live: The environment of the run's rollout. Without it, the later calls are held fixed.
        concurrency: How many live forks are played at once against a server, as in `rollout`.
        model: The run's model, if it has moved or is loaded.
        site: The run's site, if it is your own.

    Example:
        >>> perturb("runs/a", kinds=["empty", "swap"])["counterfactual"]
    """
    read_manifest(path := Path(folder))
    if live is None and (tasks or split or run_tool_code or server or user_server or concurrency):
        raise EdgeprobeError("Those flags are for a live agent. Name its environment with --live.")

    from edgeprobe.experiments.interventions.perturb import perturb_run

    options = None
    if live is not None:
        servers = server, user_server, timeout, retries
        options = RolloutOptions(live, tasks, run_tool_code, *servers, split=split)
    choice = ModelChoice(model, device, "auto", TemplateChoice(chat_template), tokenizer)
    with (
        pipeline.using_runs([path], path, force, show_secrets),
        pipeline.adding_results(path, "perturb") as checkpoints,
    ):
        return perturb_run(path, checkpoints, choice, options, concurrency, kinds, limit, site)


def patch(
    *folders: StrPath,
    oracle: str | None = None,
    limit: int = 200,
    steering_tasks: int = 32,
    patch_layers: str | Iterable[int] | None = None,
    model: "Model | None" = None,
    tokenizer: "Tokenizer | None" = None,
    chat_template: StrPath | None = None,
    device: str = "auto",
    force: bool = False,
    show_secrets: bool = False,
) -> Results:
    """Patch activations between minimal pairs of these runs, and return the first run's results.

    Args:
        patch_layers: The layers of the forward-hook patch. By default, those at the paper's depths.

    Example:
        >>> patch("runs/a", "runs/b", limit=50)["patching"]
    """
    if not folders or limit < 1 or steering_tasks < 0:
        raise EdgeprobeError(
            "Give a run folder, a limit of 1 or more, and 0 or more steering tasks."
        )
    runs = [RunFolder(Path(folder)) for folder in folders]

    from edgeprobe.experiments.interventions.patch import patch_runs

    choice = ModelChoice(model, device, "auto", TemplateChoice(chat_template), tokenizer)
    paths = [run.folder for run in runs]
    with (
        pipeline.using_runs(paths, paths[0], force, show_secrets),
        pipeline.adding_results(paths[0], "patch") as checkpoints,
    ):
        return patch_runs(runs, checkpoints, choice, oracle, limit, steering_tasks, patch_layers)
