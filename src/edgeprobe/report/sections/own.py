"""Tables of the user's own scorers and experiments."""

import json
from collections.abc import Iterator
from typing import Any, cast

from edgeprobe.report.sections.finding import ladder_rows
from edgeprobe.report.sections.headline import flagged_power, null_rows, score_row
from edgeprobe.report.table import Cell, Number, Table, auroc, delta
from edgeprobe.results.run import Results
from edgeprobe.results.rungs import own_evidence


def scorers(results: Results) -> Table:
    rows = []
    for name, scorer in results.get("scorers", {}).items():
        rows.append(score_row(name + flagged_power(scorer), scorer))
        gaps = scorer["minus_baselines"].items()
        rows += [score_row(name, scorer, f"this − {baseline}", gap) for baseline, gap in gaps]
        rows += null_rows(name, scorer["random_label"])
    return Table("scorers", "Your scorers against the baselines and nulls", rows)


def findings(results: Results) -> Iterator[str | Table]:
    """Yield each scorer's sentence, and then their ladders."""
    rows = []
    for name, scorer in results.get("scorers", {}).items():
        if scorer["finding"]:
            yield scorer["finding"]["sentence"]
            rows += ladder_rows(name, own_evidence(scorer), {})
    yield Table("scorers_ladder", "Your scorers on the ladder", rows)


def experiments(results: Results) -> Iterator[Table]:
    for name, result in results.get("custom", {}).items():
        yield Table(f"own_{name}", name, [{"What": k, "Value": v} for k, v in _cells(result, "")])


def _cells(value: Any, path: str) -> Iterator[tuple[str, Cell]]:
    if isinstance(value, float):
        yield path, Number(value)
    elif not isinstance(value, dict):
        yield path, json.dumps(value, ensure_ascii=False)
    elif "ci_paper" in value:
        yield path, (auroc if "auroc" in value else delta)(cast(Any, value))
    else:
        for key, child in value.items():
            yield from _cells(child, f"{path}, {key}" if path else key)
