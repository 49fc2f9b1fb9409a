"""The commands that let a model act, or intervene on it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from edgeprobe import api
from edgeprobe.agents import environments
from edgeprobe.cli import printing
from edgeprobe.cli.options import (
    MODEL,
    SAMPLING,
    SETTINGS,
    STAGE,
    SUBJECT,
    Device,
    Folder,
    Model,
    take_template_arguments,
    with_flags,
)


@with_flags(STAGE, SAMPLING, MODEL)
def rollout(
    environment: Annotated[
        str, Argument(metavar="ENV", help=f"{', '.join(environments.NAMES)}, or module:Class.")
    ],
    model: Model,
    out: Annotated[Path, Option(metavar="FILE", help="The JSON Lines file to write.")],
    limit: Annotated[int | None, Option(metavar="N", help="Run only the first N tasks.")] = None,
    user_model: Annotated[
        str | None,
        Option(metavar="NAME_OR_DIR", help="The simulated user.", show_default="the agent's model"),
    ] = None,
    device: Device = "auto",
    **options: Any,
) -> None:
    """Run an agent and write its trajectories. Started again, it goes on from what is saved."""
    options |= {"template_args": take_template_arguments(options), "user_model": user_model}
    found = api.rollout(environment, model=model, out=out, limit=limit, device=device, **options)
    printing.rollout(found, out)


@with_flags(SUBJECT, STAGE)
def perturb(
    folder: Folder,
    live: Annotated[
        str | None,
        Option(metavar="ENV", help="Replay the run's rollout there, and let the agent go on."),
    ] = None,
    kinds: Annotated[
        str, Option(help="Of none, swap, flip, replace and empty.", show_default="all")
    ] = "",
    limit: Annotated[int | None, Option(metavar="N", help="Only the first N trajectories.")] = None,
    **options: Any,
) -> None:
    """Change each trajectory's median output, and see how far the decoded graph moves."""
    results = api.perturb(folder, live=live, kinds=kinds, limit=limit, **options)
    printing.interventions(results, folder, "counterfactual")


@with_flags(SUBJECT)
def patch(
    folders: Annotated[
        list[Path],
        Argument(metavar="DIR...", help="Runs of one model. The first gets the results."),
    ],
    oracle: Annotated[
        str | None, Option(help=SETTINGS["oracle"][1], show_default="the run's")
    ] = None,
    limit: Annotated[
        int, Option(metavar="N", help="Patch at most N minimal pairs, drawn at random.")
    ] = 200,
    steering_tasks: Annotated[
        int, Option(metavar="N", help="For the steering map. 0 skips it.")
    ] = 32,
    **options: Any,
) -> None:
    """Patch activations between minimal pairs, and map where the choice of source can be moved."""
    results = api.patch(
        *folders, oracle=oracle, limit=limit, steering_tasks=steering_tasks, **options
    )
    printing.interventions(results, folders[0], "patching", "steering")
