"""The command that runs the whole paper."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import rich_click as click
from rich.filesize import decimal

import edgeprobe
from edgeprobe.cli import printing
from edgeprobe.cli.options import DEVICE, FORCE, JSON, MODEL_NAME, PATH, Flags, flag, switch
from edgeprobe.report.table import Row, Table
from edgeprobe.results.replication import Replication, StepCost
from edgeprobe.store.layout import REPORT


@click.argument("recipe", help="paper, laptop, or a TOML file.")
@Flags(
    out=flag("The folder to write.", "DIR", PATH, required=True),
    data=flag("Holds the benchmarks' files, in place of downloads.", "DIR", PATH),
    benchmarks=flag(
        "Run only these, with commas between.", "NAMES", default="", show_default="all"
    ),
    limit=flag("At most N tasks of each benchmark.", "N", int),
    run_tool_code=switch("Allow ToolHop's Python functions to run."),
    dry_run=switch("List the steps, with their tokens, memory and disk. Loads no weights."),
    json=JSON,
)
@Flags(
    "Models",
    model=MODEL_NAME(show_default="the recipe's"),
    second_model=flag("The one of another family.", "NAME_OR_DIR", show_default="the recipe's"),
    server=flag("An OpenAI-compatible server that runs the model's rollouts.", "URL"),
    second_server=flag("One that runs the second model's.", "URL"),
    concurrency=flag("Tasks played at once against a server.", "N", int, show_default="16"),
    scheduler=flag("Roll out and capture on a Dask cluster's workers.", "ADDRESS"),
    device=DEVICE,
)
@FORCE
def replicate(recipe: str, out: Path, json: bool, **flags: Any) -> None:
    """Run Sun and Kazakov's paper, beside its own figures. Started again, it goes on."""
    result = edgeprobe.replicate(recipe, out=out, **flags)
    if json:
        printing.as_json({"steps": result} if flags["dry_run"] else result)
    elif flags["dry_run"]:
        _print_costs(result)
    else:
        _print_replication(result, out)


def _print_costs(steps: list[StepCost]) -> None:
    def size(count: int | None) -> str | None:
        return None if count is None else decimal(count)

    blocked = dict.fromkeys(s["state"] for s in steps if s["state"] not in ("done", "to do"))
    marks = {reason: f"cannot start ({number})" for number, reason in enumerate(blocked, 1)}
    to_do = [step for step in steps if step["state"] != "done"]
    total = StepCost(
        step="All that is not done",
        state="",
        tokens=sum(step["tokens"] or 0 for step in to_do),
        memory_bytes=max((step["memory_bytes"] or 0 for step in to_do), default=0) or None,
        disk_bytes=sum(step["disk_bytes"] or 0 for step in to_do),
        is_estimate=any(step["is_estimate"] for step in to_do),
    )
    rows: list[Row] = [
        {
            **{"Step": step["step"], "Tokens": step["tokens"]},
            **{"Memory": size(step["memory_bytes"]), "Disk": size(step["disk_bytes"])},
            "Figures": "estimated" * step["is_estimate"],
            "State": marks.get(step["state"], step["state"]),
        }
        for step in (*steps, total)
    ]
    note = (
        "Memory is the weights and the cache, or features, which an analysis holds several times."
    )
    printing.table(Table("steps", "The steps", rows, note))
    for number, reason in enumerate(blocked, 1):
        printing.say(f"({number}) {reason}")


def _print_replication(replication: Replication, out: Path) -> None:
    from edgeprobe.report.replication import claims, differences, headline

    printing.table(differences(replication))
    printing.table(headline(replication))
    printing.table(replace(claims(replication), note=""))
    printing.say()
    # Each reason is given once: for a benchmark if it has no figure, and else for a step.
    lacking = {row["title"]: row["reason"] for row in replication["benchmarks"] if row["reason"]}
    for step, reason in replication["undone"].items():
        if reason not in lacking.values():
            lacking[f"Not done: {step}"] = reason
    for what, why in lacking.items():
        printing.say(f"{what}. {why}")
    printing.say(f"Report: {out / REPORT}")
