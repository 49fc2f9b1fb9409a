"""The commands."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import rich_click as click

from edgeprobe.cli.commands import agents, logs, replication, runs
from edgeprobe.cli.options import SHOW_SECRETS
from edgeprobe.utils.masking import masking


@click.group(no_args_is_help=True)
@click.version_option(package_name="edgeprobe", message="%(prog)s %(version)s")
def app() -> None:
    """Find which earlier messages led an AI agent to each of its tool calls.

    With an agent's log, start with: edgeprobe explain --example

    To test whether a model's activations hold that graph, start with: edgeprobe demo
    """


def _masked(command: Callable[..., None]) -> click.Command:
    """Make a command whose work and printing share one masker, which --show-secrets turns off."""

    @wraps(command)
    def masked(show_secrets: bool, **flags: Any) -> None:
        with masking(show_secrets):
            command(**flags)

    # On a finished command, the flag goes after the command's own.
    return SHOW_SECRETS(click.command(masked))


_PANELS = {
    "Read an agent's logs": (logs.explain, logs.graph, logs.convert),
    "Probe a model": (runs.demo, runs.run, replication.replicate, logs.fetch),
    "A run, step by step": (runs.capture, runs.merge, runs.analyze, runs.report),
    "Use finished runs": (runs.compare, logs.decode),
    "Let a model act, and intervene": (agents.rollout, agents.perturb, agents.patch),
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.add_command(_masked(_command))
    click.command_panel(_panel, commands=[command.__name__ for command in _commands])(app)
