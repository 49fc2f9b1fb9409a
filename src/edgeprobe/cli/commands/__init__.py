"""The commands."""

from typer import Typer

from edgeprobe.cli.commands import agents, logs, runs
from edgeprobe.cli.options import Command

app = Typer(
    help="Does a language model's residual stream hold an agent's tool-call dependency graph?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _add(panel: str, *commands: Command) -> None:
    for command in commands:
        app.command(rich_help_panel=panel)(command)


_add("Runs", runs.demo, runs.run, runs.capture, runs.merge, runs.analyze, runs.report, runs.compare)
_add("Agents and interventions", agents.rollout, agents.perturb, agents.patch)
_add("Logs", logs.graph, logs.convert, logs.decode, logs.fetch)
