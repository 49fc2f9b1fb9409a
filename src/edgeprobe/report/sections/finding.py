"""The finding, the ladder that it stands on, and how far the oracles agree."""

from typing import Any

from edgeprobe.report.sections.sources import measure
from edgeprobe.report.table import Row, Table, auroc, delta, number
from edgeprobe.results.estimates import SwapNull, tested
from edgeprobe.results.finding import Contrast, ScorerName
from edgeprobe.results.run import Results
from edgeprobe.results.rungs import Evidence, evidence_of

SCORERS: dict[ScorerName, str] = {
    "probe": "The paper's probe",
    "transitive": "Transitive",
    "relational": "Attention",
    "bilinear": "Bilinear",
}
_ALONE = {
    "shape": "Position, tool names and lengths",
    "hash": "A hash of each call",
    "text": "The first row, with every text comparison",
}


# Each baseline that a scorer is added to, with its rung. Rung 1 is the graph swap.
BASELINES = {
    "position, tools and lengths": 2,
    "a hash of each call": 3,
    "random weights": 3,
    "comparing the texts": 4,
}


def ladder(results: Results) -> Table:
    rows: list[Row] = []
    embedding: Any = tested(results.get("embedding")) or {}
    for name, label in SCORERS.items():
        evidence = evidence_of(results, name)
        beside = {"a sentence embedding": own} if (own := tested(embedding.get(name))) else {}
        rows += ladder_rows(label, evidence, beside)
    note = (
        "Chance is the graph swap. From rung 2 on, each baseline holds those before it, and the "
        "gain is the fall in held-out log-loss when the scorer joins it, in bits per pair. AUROC "
        "decides nothing. After a miss, “Would find” is the least planted signal that the run "
        "finds, as a share of the baseline's bits. The sentence embedding is a trained model, and "
        "on no rung."
    )
    return Table("ladder", "The ladder", rows, note)


def ladder_rows(label: str, evidence: Evidence, beside: dict[str, Contrast]) -> list[Row]:
    rows: list[Row] = []
    if swap := swap_of(evidence):
        row: Row = {"Scorer": label, "Rung": "1", "Against": "chance"}
        row = {**row, "AUROC": number(swap["observed"]), "Theirs": number(swap["mean"])}
        rows.append({**row, "p": number(swap["p"], "p")})
    for baseline, contrast in (contrasts_of(evidence) | beside).items():
        rows.append(
            {
                "Scorer": label,
                "Rung": str(BASELINES.get(baseline, "")),
                "Against": baseline,
                "AUROC": number(contrast["scorer"]),
                "Theirs": number(contrast["baseline"]),
                "p": number((contrast["bits"] or contrast["gain"])["p"], "p"),
                "Gain in bits": delta(contrast["bits"]),
                "Baseline's bits": number(contrast["baseline_bits"]),
                "Would find": number(contrast["least_found"], ".0%"),
            }
        )
    return rows


def swap_of(evidence: Evidence) -> SwapNull | None:
    nulls = tested(evidence.nulls)
    return tested(nulls["graph_swap"]) if nulls else None


def contrasts_of(evidence: Evidence) -> dict[str, Contrast]:
    """Return the comparisons that were made, by their baselines."""
    if not (own := tested(evidence.contrasts)):
        return {}
    text = tested(evidence.random_weights_and_text) or own["text"]
    tried = own["shape"], own["hash"], evidence.random_weights, text
    return {name: c for name, t in zip(BASELINES, tried, strict=True) if (c := tested(t))}


def baselines(results: Results) -> Table:
    rungs = tested(results.get("ladder"))
    alone = {_ALONE[name]: score for name, score in rungs["alone"].items()} if rungs else {}
    if embedding := tested(results.get("embedding")):
        alone["A sentence embedding of each call"] = embedding
    rows: list[Row] = [
        {
            "Baseline": name,
            "AUROC": auroc(score),
            "Within tool pair": measure(score, "within_tool_pair"),
        }
        for name, score in alone.items()
    ]
    note = "None of these runs the probed model. A hash can only learn calls by heart."
    return Table("ladder_baselines", "The ladder's baselines on their own", rows, note)


def oracles(results: Results) -> Table:
    result = tested(results.get("oracles"))
    rows: list[Row] = [
        {
            "Oracle": agreed["oracle"],
            "Edges": agreed["edges"],
            "Share of them that are the run's": number(agreed["precision"], ".0%"),
            "Share of the run's that it finds": number(agreed["recall"], ".0%"),
            "F1": number(agreed["f1"], ".2f"),
        }
        for agreed in (result["agreement"] if result else ())
    ]
    note = (
        "The first row is the run's oracle. “value” marks every output that holds an argument's "
        "value, and “origin” only the one in which the agent first met it."
    )
    return Table("oracles", "How far the oracles agree", rows, note)
