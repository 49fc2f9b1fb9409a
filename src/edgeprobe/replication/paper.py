"""Setting the paper's values beside ours. It is the last thing done, and changes none of ours."""

import tomllib
from collections.abc import Iterator
from copy import deepcopy
from importlib.resources import files
from typing import Any

from edgeprobe.report.sizes import parameters_text
from edgeprobe.results.replication import BenchmarkRow, Departure, Estimate, Replication, Scores


def paper_values() -> dict[str, Any]:
    return tomllib.loads(
        (files("edgeprobe.replication") / "paper_values.toml").read_text(encoding="utf-8")
    )


def beside_paper(ours: Replication) -> Replication:
    replication, paper = deepcopy(ours), paper_values()
    for exhibit in replication["exhibits"]:
        for line in exhibit["lines"]:
            line["paper"] = _estimate(paper["figures"].get(line["key"]))
    rows = {row["name"]: row for row in replication["benchmarks"]}
    for name, given in paper["benchmarks"].items():
        absent = BenchmarkRow(
            name=name,
            title=given["title"],
            paper=None,
            ours=None,
            strict=None,
            finding={},
            reason="It is not in this recipe.",
        )
        rows.setdefault(name, absent)["paper"] = Scores(
            direct=_estimate(given.get("direct")),
            transitive=_estimate(given.get("transitive")),
            position=_estimate(given.get("position")),
            gain=_estimate(given.get("gain")),
            groups=given["tasks"],
            site=given["site"],
            oracle=given["oracle"],
            guards=given.get("guards", []),
        )
    replication["benchmarks"] = list(rows.values())
    replication["differences"] = [
        Departure(what=what, here=here, paper=theirs)
        for what, here, theirs in _differences(replication, paper["setting"])
    ]
    return replication


def _estimate(given: float | list[float] | None) -> Estimate | None:
    if isinstance(given, list):
        return Estimate(value=given[0], ci=given[1:])
    return None if given is None else Estimate(value=given, ci=None)


def _differences(replication: Replication, paper: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Yield what differs from the paper's setting, as it is here and as it is there."""
    runs, main = replication["runs"], replication["main"]
    titles = {row["name"]: row["title"] for row in replication["benchmarks"]}
    for is_second, key, what in ((False, "model", "Model"), (True, "second_model", "Second model")):
        run = next((run for run in runs if run["is_second_model"] == is_second), None)
        if not run:
            yield what, "none", paper[key]
        elif run["model"] != paper[key]:
            size = f" ({parameters_text(count)})" if (count := run["parameters"]) else ""
            yield what, run["model"] + size, paper[key]
    replayed = dict.fromkeys(run["benchmark"] for run in runs if run["seed"] is None)
    if named := [titles[name] for name in replayed if name not in paper["replayed"]]:
        here = f"other agents' calls on {', '.join(named)}, which the model only reads"
        yield "Trajectories", here, "the model's own calls"
    if any(run["seed"] is not None and not run["on_policy"] for run in runs):
        yield "Tokens", "the rollouts' text, tokenised anew", "those that the model wrote"
    if main != paper["main"]:
        yield "Main benchmark", titles[main], titles[paper["main"]]
    counts = [
        (f"{row['title']} {ours['groups']:,}", f"{theirs['groups']:,}")
        for row in replication["benchmarks"]
        if (ours := row["ours"]) and (theirs := row["paper"]) and ours["groups"] != theirs["groups"]
    ]
    if counts:
        here, there = ("; ".join(side) for side in zip(*counts, strict=True))
        yield "Tasks with two calls", here, there
    seeds = sum(run["benchmark"] == main and not run["is_second_model"] for run in runs)
    if seeds != paper["seeds"]:
        yield f"Runs on {titles[main]}", str(seeds), f"{paper['seeds']} seeds"
    for key, value in paper["analysis"].items():
        if (setting := replication["settings"]["paper"][key]) != value:
            yield key.replace("_", " ").capitalize(), str(setting), str(value)
