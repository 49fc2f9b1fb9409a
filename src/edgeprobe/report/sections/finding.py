"""The finding, the ladder that it stands on, and how far the oracles agree."""

from typing import NamedTuple

from edgeprobe.report.sections.sources import measure
from edgeprobe.report.table import Number, Row, Table, auroc, number
from edgeprobe.results.estimates import LEVEL, Verdict, tested
from edgeprobe.results.finding import ScorerName
from edgeprobe.results.run import Results, each_null, interventions_of, nulls_of

SCORERS: dict[ScorerName, str] = {"probe": "The paper's probe", "relational": "Attention"}
_ALONE = {
    "shape": "Position, tool names and lengths",
    "hash": "A hash of each call",
    "text": "The first row, with every text comparison",
}


# Each comparison that the finding rests on, with its rung.
COMPARISONS = {
    "chance": 1,
    "position, tools and lengths": 2,
    "a hash of each call": 3,
    "random weights": 3,
    "comparing the texts": 4,
}


class Comparison(NamedTuple):
    """One scorer against one baseline."""

    ours: float
    theirs: float
    gain: Number
    p: float | None

    @property
    def is_won(self) -> bool:
        return self.gain.value > 0 and self.p is not None and self.p <= LEVEL


def statements(results: Results) -> list[Verdict]:
    """Return the interventions' verdicts."""
    return [part["verdict"] for part in interventions_of(results).values()]


def ladder(results: Results) -> Table:
    rows = [
        {"Scorer": label, **_row(baseline, comparison)}
        for name, label in SCORERS.items()
        for baseline, comparison in comparisons(results, name).items()
    ]
    note = (
        "Direct edges. Chance is the graph swap. From rung 2 on, both sides also have position, "
        "tool names and lengths. A rung counts only if all below it are cleared. The sentence "
        "embedding is a trained model, and decides nothing."
    )
    return Table("ladder", "The ladder", rows, note)


def comparisons(results: Results, name: ScorerName) -> dict[str, Comparison]:
    """Return the comparisons that were made, by their baselines."""
    attention, made = tested(results.get("relational")), {}
    nulls = attention and attention["random_label"]
    swaps = nulls_of(results, "direct") if name == "probe" else each_null(nulls)
    if swap := swaps.get("graph_swap"):
        gain = Number(swap["observed"] - swap["mean"], form="+.3f")
        made["chance"] = Comparison(swap["observed"], swap["mean"], gain, swap["p"])
    rungs, random = tested(results.get("ladder")), tested(results.get("random_init"))
    own, embedding = rungs and tested(rungs[name]), tested(results.get("embedding"))
    contrasts = {
        "position, tools and lengths": own and own["shape"],
        "a hash of each call": own and own["hash"],
        "random weights": random["ladder"][name] if random else None,
        "a sentence embedding": embedding and embedding[name],
        "comparing the texts": own and own["text"],
    }
    for baseline, tried in contrasts.items():
        if contrast := tested(tried):
            gap = contrast["gain"]
            gain = Number(gap["delta"], gap["ci"], "+.3f")
            made[baseline] = Comparison(contrast["scorer"], contrast["baseline"], gain, gap["p"])
    return made


def _row(baseline: str, comparison: Comparison) -> Row:
    row: Row = {"Rung": str(COMPARISONS.get(baseline, "")), "Against": baseline}
    row = {**row, "AUROC": number(comparison.ours), "Theirs": number(comparison.theirs)}
    return {**row, "Gain": comparison.gain, "p": number(comparison.p, "p")}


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
