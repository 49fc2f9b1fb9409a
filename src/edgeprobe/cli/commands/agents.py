"""The commands that let a model act, or intervene on it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rich_click as click

from edgeprobe.agents.environments import NAMES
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
    Flags,
    flag,
    switch,
)
from edgeprobe.logs.trajectory import Sampling

_ENVIRONMENT = Flags(
    "Environment and servers",
    tasks=flag("The task file of toolhop or taskbench.", "FILE", PATH),
    run_tool_code=switch("Allow ToolHop's Python functions to run."),
    server=flag("An OpenAI-compatible server that runs the agent.", "URL"),
    user_server=flag("One that runs the simulated user.", "URL"),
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
    limit=flag("Run only the first N tasks.", "N", int),
    user_model=flag("The simulated user.", "NAME_OR_DIR", show_default="the agent's model"),
)
@_ENVIRONMENT
@Flags("Sampling", **{name: flag(_SAMPLING[name], default=value) for name, value in Sampling()})
@MODEL
@FORCE
def rollout(out: Path, template_arg: dict[str, Any], **flags: Any) -> None:
    """Run an agent and write its trajectories. Started again, it goes on from what is saved."""
    printing.rollout(agents.rollout(out=out, template_args=template_arg, **flags), out)


@FOLDER
@Flags(
    live=flag("Replay the run's rollout there, and let the agent go on.", "ENV"),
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
)
@RECORDED_MODEL
@FORCE
def patch(folders: Sequence[Path], **flags: Any) -> None:
    """Patch activations between minimal pairs, and map where the choice of source can be moved."""
    printing.patches(agents.patch(*folders, **flags), folders[0])
