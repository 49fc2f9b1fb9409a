"""Tables of the scorers that name a call's source."""

from collections import Counter
from typing import Literal, cast

from edgeprobe.report.table import Number, Row, Table, auroc, delta, number
from edgeprobe.results.estimates import Compared, Interval, Measures, Nulls, Score, tested
from edgeprobe.results.power import FEWEST_GROUPS, caution
from edgeprobe.results.run import Results

Measure = Literal["within_tool_pair", "crossed", "crossed_like", "top1"]
MEASURES: dict[Measure, str] = {
    "within_tool_pair": "Within tool pair",
    "crossed": "Crossed",
    "crossed_like": "Crossed, like tools",
    "top1": "Top-1 of like calls",
}
# Tool names tell nothing in these.
CHARTED: tuple[Measure, ...] = ("within_tool_pair", "crossed_like", "top1")
_SCORERS = {
    "attention": "Attention",
    "best_head": "Best single head",
    "product_spans": "Product, output and arguments",
    "bilinear_spans": "Outer product, output and arguments",
    "product": "Product, calls",
    "bilinear": "Outer product, calls",
    "paper": "The paper's probe",
    "random_init": "Attention, random init",
    "surface": "Surface form",
    "user_overlap": "Overlap with the user's words",
    "output_length": "Longest output",
    "scaffold": "Scaffold",
    "flexible_scaffold": "Flexible scaffold",
    "most_recent": "Most recent",
    "first_feeds_first": "First feeds first",
    "chance": "Chance",
}
_BESIDE_BILINEAR = {
    "bilinear": "The bilinear probe",
    "embedding_layer": "… on the embedding layer",
    "random_init": "… on random weights",
    "text": "The shape and the text comparisons",
}
_BY_KIND = {
    "attention": "Attention",
    "attention_from_copied": "… trained on copied values",
    "paper": "The paper's probe",
    "surface": "Surface form",
    "string_match": "String match",
    "user_overlap": "User's words",
    "output_length": "Longest",
    "text": "All text",
}


def scorers_of(results: Results) -> dict[str, Measures]:
    if not (ours := tested(results.get("relational"))):
        return {}
    scorers: dict[str, Measures] = {"attention": ours, "best_head": ours["heads"]["best"]}
    scorers |= {**ours["readers"], **ours["baselines"]}
    if (random := tested(results.get("random_init"))) and (heads := tested(random["relational"])):
        scorers["random_init"] = heads
    named = {name: scorers[key] for key, name in _SCORERS.items() if key in scorers}
    return named | {f"{name} (yours)": own for name, own in results.get("scorers", {}).items()}


def measure(scorer: Score, key: Measure | Literal["auroc"]) -> Number | None:
    value, bounds = scorer.get(key), scorer.get(f"{key}_ci", scorer["ci"])
    return None if value is None else Number(cast(float, value), cast(Interval, bounds))


def measure_cells(scorer: Measures) -> dict[str, Number | None]:
    return {"AUROC": auroc(scorer)} | {name: measure(scorer, k) for k, name in MEASURES.items()}


def sources(results: Results, *, brief: bool = False) -> Table:
    rows: list[Row] = []
    for name, scorer in scorers_of(results).items():
        cells = measure_cells(scorer)
        nulls = cast(Nulls, scorer.get("random_label", scorer))
        lead = cast(Compared, scorer).get("lead", {}).get("within_tool_pair")
        p = swap["p"] if (swap := tested(nulls.get("graph_swap"))) else None
        plain = {column: cell and Number(cell.value) for column, cell in cells.items()}
        cells |= {"Attention − this, within": delta(lead), "Graph swap p": number(p, "p")}
        rows.append({"Reader": name, **(plain if brief else cells)})
    counts = (
        relational["counts"]
        if (relational := tested(results.get("relational")))
        else Counter[str]()
    )
    note = (
        f"{counts['crossed']:,} crossed sets, {counts['crossed_like']:,} of them of like tools; "
        f"{counts['top1']:,} choices among like calls. String matching solves the value oracle by "
        "definition, and attention to a copied value may be no more than copying."
    )
    note += caution(relational["reason"] if relational else None)
    return Table("sources", "Naming the source", rows, note)


def kinds(results: Results, *, brief: bool = False) -> Table:
    rows: list[Row] = []
    relational = tested(results.get("relational"))
    for name, kind in (relational["kinds"] or {}).items() if relational else ():
        scores = {column: kind["readers"].get(key) for key, column in _BY_KIND.items()}
        cells = {
            k: Number(s["top1"], None if brief else s["ci"], ".2f") if s else None
            for k, s in scores.items()
        }
        label = name + f" (underpowered: under {FEWEST_GROUPS} groups)" * kind["underpowered"]
        chance = number(kind["chance"], ".2f")
        rows.append({"Kind": label, "Choices": kind["choices"], "Chance": chance, **cells})
    note = (
        "Top-1 accuracy among like calls, out of fold. Against decoys, the only rivals are outputs "
        "that hold the same value."
    )
    return Table("kinds", "By kind of edge", rows, note)


def bilinear(results: Results) -> Table:
    rows: list[Row] = []
    note = "Does the residual stream hold which output fed which call, where each of them stands?"
    if ours := tested(results.get("bilinear")):
        random = tested(results.get("random_init"))
        scorers: dict[str, Measures | None] = {
            "bilinear": ours,
            **ours["baselines"],
            "random_init": tested(random["bilinear"]) if random else None,
        }
        for key, name in _BESIDE_BILINEAR.items():
            if scorer := scorers[key]:
                by_kind = {
                    f"Top-1, {kind}": Number(top1["top1"], top1["ci"], ".2f")
                    for kind, of_kind in (ours["kinds"] or {}).items()
                    if (top1 := of_kind["readers"].get(key))
                }
                rows.append({"Reader": name, **measure_cells(scorer), **by_kind})
        gain = delta(ours["over_embedding_layer"]["bits"])
        note += f" Beyond the shape and the embedding layer, it gains {gain} bits a pair."
    return Table("bilinear", "The bilinear probe and its controls", rows, note)


def saved_probe(results: Results) -> Table:
    rows = []
    if (relational := tested(results.get("relational"))) and (probe := tested(relational["probe"])):
        values = {"Precision": probe["precision"], "Recall": probe["recall"]}
        values |= {"Brier score": probe["brier"], "… of the base rate": probe["brier_of_base_rate"]}
        rows = [{column: number(value) for column, value in values.items()}]
    note = "Weights, threshold and calibration come from other groups. The decode command uses it."
    return Table("probe", "The saved probe, probe.json", rows, note)
