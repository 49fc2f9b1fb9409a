"""The commands."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import rich_click as click

from edgeprobe.cli.commands import agents, logs, runs
from edgeprobe.cli.options import SHOW_SECRETS
from edgeprobe.utils.masking import masking


@click.group(no_args_is_help=True)
@click.version_option(package_name="edgeprobe", message="%(prog)s %(version)s")
def app() -> None:
    """Does a language model's residual stream hold an agent's tool-call dependency graph?"""


def _masked(command: Callable[..., None]) -> click.Command:
    """Make a command whose work and printing share one masker, which --show-secrets turns off."""

    @wraps(command)
    def masked(show_secrets: bool, **flags: Any) -> None:
        with masking(show_secrets):
            command(**flags)

    # On a finished command, the flag goes after the command's own.
    return SHOW_SECRETS(click.command(masked))


_PANELS = {
    "One log": (logs.explain,),
    "Runs": (runs.demo, runs.run, runs.capture, runs.merge),
    "Results": (runs.analyze, runs.report, runs.compare),
    "Agents and interventions": (agents.rollout, agents.perturb, agents.patch),
    "Logs": (logs.graph, logs.convert, logs.decode, logs.fetch),
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.add_command(_masked(_command), panel=_panel)
