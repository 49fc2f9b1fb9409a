"""The commands that let a model act, or intervene on it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rich_click as click

from edgeprobe.agents.environments import NAMES
from edgeprobe.agents.journal import part_file
from edgeprobe.agents.players import CONCURRENCY
from edgeprobe.api import agents
from edgeprobe.cli import printing
from edgeprobe.cli.options import (
    ANALYSIS,
    FOLDER,
    FOLDERS,
    FORCE,
    MODEL,
    MODEL_NAME,
    OUT_FILE,
    PATH,
    RECORDED_MODEL,
    TASKS,
    Flags,
    flag,
    switch,
)
from edgeprobe.logs.trajectory import Sampling
from edgeprobe.store.manifest import Part

_ENVIRONMENT = Flags(
    "Environment and servers",
    split=flag("Of a τ benchmark, such as train.", "NAME", show_default="test, or base"),
    run_tool_code=switch("Allow ToolHop's Python functions to run."),
    server=flag("An OpenAI-compatible server that runs the agent.", "URL"),
    user_server=flag("One that runs the simulated user.", "URL"),
    concurrency=flag("Tasks at once, against a server.", "N", int, show_default=str(CONCURRENCY)),
    timeout=flag("For each request to a server.", "SECONDS", float, default=600),
    retries=flag("Of a request that fails.", "N", default=3),
)
_SAMPLING = {
    "temperature": "0 is greedy.",
    "top_p": "Sample from the likeliest tokens that have this much mass.",
    "top_k": "And from no more than so many. 0 is no limit.",
    "max_new_tokens": "In one turn.",
    "max_turns": "Of the agent, in one task.",
    "seed": "Each turn's seed comes from this one and the task.",
}


@click.argument("environment", metavar="ENV", help=f"{', '.join(NAMES)}, or module:Class.")
@Flags(
    model=MODEL_NAME(required=True),
    out=OUT_FILE,
    tasks=flag(f"{TASKS['help']} For toolhop and taskbench: FILE, or FILE,IDS.", "IDS"),
    limit=flag("Run only the first N tasks.", "N", int),
    user_model=flag("The simulated user.", "NAME_OR_DIR", show_default="the agent's model"),
)
@_ENVIRONMENT
@Flags(
    "Many machines",
    scheduler=flag("Play the tasks on a Dask cluster's workers.", "ADDRESS"),
    shard=flag("Play part K of N, from 1. The same command without it joins them.", "K/N"),
)
@Flags("Sampling", **{name: flag(_SAMPLING[name], default=value) for name, value in Sampling()})
@MODEL
@FORCE
def rollout(out: Path, shard: str | None, template_arg: dict[str, Any], **flags: Any) -> None:
    """Run an agent and write its trajectories. Started again, it goes on from what is saved."""
    counts = agents.rollout(out=out, shard=shard, template_args=template_arg, **flags)
    printing.rollout(counts, part_file(out, Part.parse(shard)) if shard else out)
    if shard:
        printing.say("Once all the parts are there, the same command without --shard joins them.")


@FOLDER
@Flags(
    live=flag("Replay the run's rollout there, and let the agent go on.", "ENV"),
    tasks=flag("The task file of toolhop or taskbench.", "FILE", PATH),
    kinds=flag("Of none, swap, flip, replace and empty.", default="", show_default="all"),
    limit=flag("Only the first N trajectories.", "N", int),
)
@RECORDED_MODEL
@_ENVIRONMENT
@FORCE
def perturb(folder: Path, **flags: Any) -> None:
    """Change each trajectory's median output, and see how far the decoded graph moves."""
    printing.perturbation(agents.perturb(folder, **flags), folder)


@FOLDERS(help="Runs of one model. The first gets the results.")
@Flags(
    oracle=ANALYSIS.flags["oracle"] | {"show_default": "the run's"},
    limit=flag("Patch at most N minimal pairs, drawn at random.", "N", default=200),
    steering_tasks=flag("For the map; twice as many test it. 0 skips it.", "N", default=32),
    patch_layers=flag("For the hook, such as 0,20,60.", "N,N", show_default="the paper's depths"),
)
@RECORDED_MODEL
@FORCE
def patch(folders: Sequence[Path], **flags: Any) -> None:
    """Patch activations between minimal pairs, and map where the choice of source can be moved."""
    printing.patches(agents.patch(*folders, **flags), folders[0])
