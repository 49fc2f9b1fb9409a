"""Letting a model act, and intervening on it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from edgeprobe import pipeline
from edgeprobe.agents.environment import Environment
from edgeprobe.agents.journal import check_journal, recorded_agent
from edgeprobe.agents.rollout import RolloutOptions, RolloutSummary, build_loop, roll_out
from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.trajectory import Sampling
from edgeprobe.models.choice import Model, ModelChoice, TemplateChoice, Tokenizer
from edgeprobe.options import SamplingOptions
from edgeprobe.results.run import Results
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.manifest import read_manifest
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
    tasks: StrPath | None = None,
    run_tool_code: bool = False,
    server: str | None = None,
    user_model: "Model | None" = None,
    user_tokenizer: "Tokenizer | None" = None,
    user_server: str | None = None,
    timeout: float = 600,
    retries: int = 3,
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

    Example:
        >>> rollout("shop", model=model, tokenizer=tokenizer, out="shop.jsonl", limit=8)["calls"]
    """

    servers = server, user_server, timeout, retries
    user = user_model, user_tokenizer
    options = RolloutOptions(environment, tasks, run_tool_code, *servers, *user)
    template = TemplateChoice(chat_template, dict(template_args or {}))
    choice = ModelChoice(model, device, dtype, template, tokenizer, revision)
    path, inputs = Path(out), [Path(tasks)] if tasks else []
    with masking(show_secrets), output(path, inputs, force=force, is_file=True):
        check_journal(path)
        if not server and (agent := recorded_agent(path)):
            choice = choice.pinned(agent.model, agent.revision)
        return roll_out(build_loop(options, choice, changed(Sampling(), sampling)), path, limit)


def perturb(
    folder: StrPath,
    *,
    kinds: Iterable[str] = (),
    limit: int | None = None,
    live: str | Environment | None = None,
    tasks: StrPath | None = None,
    run_tool_code: bool = False,
    server: str | None = None,
    user_server: str | None = None,
    timeout: float = 600,
    retries: int = 3,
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
        model: The run's model, if it has moved or is loaded.
        site: The run's site, if it is your own.

    Example:
        >>> perturb("runs/a", kinds=["empty", "swap"])["counterfactual"]
    """
    read_manifest(path := Path(folder))
    if live is None and (tasks or run_tool_code or server or user_server):
        raise EdgeprobeError("Those flags are for a live agent. Name its environment with --live.")

    from edgeprobe.experiments.interventions.perturb import perturb_run

    options = None
    if live is not None:
        options = RolloutOptions(live, tasks, run_tool_code, server, user_server, timeout, retries)
    choice = ModelChoice(model, device, "auto", TemplateChoice(chat_template), tokenizer)
    with (
        pipeline.using_runs([path], path, force, show_secrets),
        pipeline.adding_results(path, "perturb") as checkpoints,
    ):
        return perturb_run(path, checkpoints, choice, options, kinds, limit, site)


def patch(
    *folders: StrPath,
    oracle: str | None = None,
    limit: int = 200,
    steering_tasks: int = 32,
    model: "Model | None" = None,
    tokenizer: "Tokenizer | None" = None,
    chat_template: StrPath | None = None,
    device: str = "auto",
    force: bool = False,
    show_secrets: bool = False,
) -> Results:
    """Patch activations between minimal pairs of these runs, and return the first run's results.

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
        return patch_runs(runs, checkpoints, choice, oracle, limit, steering_tasks)
