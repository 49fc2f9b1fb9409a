"""The paper's Table 1, for direct edges and for transitive-only ones."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, cast

from edgeprobe.graphs.pairs import Target
from edgeprobe.report.table import Row, Table, auroc, delta, number
from edgeprobe.results.estimates import Difference, Null, Nulls, Powered, Score, tested
from edgeprobe.results.power import caution
from edgeprobe.results.run import Headline, Results, baselines_of, each_null, nulls_of, probe_of

# Sun and Kazakov's figures, for Qwen3-32B on its own τ-bench retail trajectories.
_PAPER = {
    "direct": {
        "Edge probe (V1)": 0.869,
        "Uniform shuffle, mean": 0.491,
        "Uniform shuffle, max": 0.565,
        "Position": 0.792,
        "Position + residual": 0.869,
        "Scaffold": 0.823,
        "Surface form": 0.830,
        "Random init": 0.755,
        "Random init + position": 0.738,
        "MLP": 0.866,
        "MLP on position": 0.781,
    },
    "transitive": {"Edge probe (V1)": 0.986, "Position": 0.823, "Position + residual": 0.986},
}
_NULLS = {
    "graph_swap": "Graph swap",
    "within_tool_pair": "Tool-pair shuffle",
    "uniform": "Uniform shuffle",
}
_ADDED = "this − baseline"
_TITLES = {"direct": "Direct edges", "transitive": "Transitive-only edges"}
_GUARDS: dict[Literal["position_trivial", "constant_features"], str] = {
    "position_trivial": " Position-trivial: position alone scores over 0.85.",
    "constant_features": " The probe's features are constant.",
}


def headline(results: Results, target: Target) -> Table:
    table = main_table(results, target, _further_rows(results, target))
    paper = _PAPER[target]
    rows = [{**r, "The paper's AUROC": number(paper.get(str(r["Reader"])))} for r in table.records]
    note = f"{table.note} The paper's figures are for Qwen3-32B on its own retail trajectories."
    return replace(table, records=rows, note=note)


def main_table(results: Headline, target: Target, further: Iterable[Row] = ()) -> Table:
    note = "Brackets hold 95% intervals. A null's p is by permutation, and any other is two-sided."
    note += _guards(results, target)
    return Table(target, _TITLES[target], [*_rows(results, target), *further], note)


def brief(results: Results, target: Target) -> Table:
    """Return the headline for a terminal, where a note stands in for the widest column."""
    short = {"Reader": "Reader", "AUROC [95%]": "AUROC", "Within": "Within tool pair"}
    short |= {"Δ [95%]": "Difference", "p": "p"}
    rows = [{k: row[v] for k, v in short.items()} for row in headline(results, target).records]
    note = (
        "Within: within tool pairs. Δ: the probe minus the row; for a row with +, the gain over "
        "its baseline; for an MLP, the gain over the linear probe. p: a null's permutation p, "
        "or the two-sided p of Δ's interval."
        if target == "direct"
        else "The probe's own Δ is the direct AUROC minus this one."
    )
    return Table(target, _TITLES[target], rows, note + _guards(results, target))


def _guards(results: Headline, target: Target) -> str:
    probe = probe_of(results, target)
    guards = "".join(text for key, text in _GUARDS.items() if probe and probe[key])
    return guards + caution(probe["reason"] if probe else None)


def flagged_power(result: Powered) -> str:
    return f" (underpowered: {result['reason']})" if result["status"] == "underpowered" else ""


def score_row(name: str, score: Score, compared: str = "", gap: Difference | None = None) -> Row:
    within = number(cast(float | None, score.get("within_tool_pair")))
    p = number(gap["p"] if gap else None, "p")
    row: Row = {"Reader": name, "AUROC": auroc(score), "Within tool pair": within}
    return {**row, "Compared": compared, "Difference": delta(gap), "p": p}


def null_rows(name: str, nulls: Nulls | None) -> Iterator[Row]:
    for key, null in each_null(nulls).items():
        label = f"{name}: {key.replace('_', ' ')} null, max"
        yield _null_row(label, null, null["max"], "observed − this", null["p"])


def _null_row(name: str, null: Null, value: float, compared: str, p: float | None) -> Row:
    gap = number(null["observed"] - value, "+.3f")
    row: Row = {"Reader": name, "AUROC": number(value), "Within tool pair": None}
    return {**row, "Compared": compared, "Difference": gap, "p": number(p, "p")}


def _rows(results: Headline, target: Target) -> Iterator[Row]:
    if probe := probe_of(results, target):
        gap = cast(Difference | None, probe.get("direct_minus_transitive"))
        yield score_row("Edge probe (V1)", probe, "direct − this" if gap else "", gap)
    for key, null in nulls_of(results, target).items():
        yield _null_row(f"{_NULLS[key]}, mean", null, null["mean"], "probe − this", null["p"])
        yield _null_row(f"{_NULLS[key]}, max", null, null["max"], "probe − this", None)
    for name, baseline in baselines_of(results, target).items():
        name = name.capitalize()
        yield score_row(name, baseline, "probe − this", baseline["residual_minus_baseline"])
        yield score_row(f"{name} + residual", baseline["joint"], _ADDED, baseline["contribution"])


def _further_rows(results: Results, target: Target) -> Iterator[Row]:
    random, scorers = tested(results.get("random_init")), results.get("scorers", {})
    if target == "transitive":
        scores = {"Random init": random["transitive"] if random else None}
        scores |= {name: scorer["transitive"] for name, scorer in scorers.items()}
        yield from (score_row(name, s) for name, tried in scores.items() if (s := tested(tried)))
        return
    if random:
        yield score_row("Random init", random, "probe − this", random["trained_minus_random"])
        yield score_row("Random init + position", random["joint"], _ADDED, random["contribution"])
    if mlp := tested(results.get("mlp")):
        for name, fitted in (("MLP", mlp), ("MLP on position", mlp["position"])):
            yield score_row(name, fitted, "this − linear", fitted["mlp_minus_linear"])
    for name, scorer in scorers.items():
        yield score_row(name, scorer, "probe − this", scorer["probe_minus_this"])
