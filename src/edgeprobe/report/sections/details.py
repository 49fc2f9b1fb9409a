"""A table for each experiment beyond the headline. One that did not run has no rows."""

from typing import Final, Literal

from edgeprobe.graphs.agreement import Agreement
from edgeprobe.graphs.pairs import TARGETS, Target
from edgeprobe.report.sections.headline import flagged_power, main_table, null_rows, score_row
from edgeprobe.report.table import Number, Row, Table, auroc, delta, number
from edgeprobe.results.estimates import Paired, ProbeScore, tested
from edgeprobe.results.questions import FAILURE_BASELINES, Decoding, Layer
from edgeprobe.results.run import Results, baselines_of

_VARIANTS = {
    "V0": "V1 and the difference of the two vectors",
    "V1": "source and target",
    "V2": "source only",
    "V3": "target only",
    "V4": "one layer",
}
_DECODINGS: dict[Literal["held_out", "in_sample", "scaffold_held_out"], str] = {
    "held_out": "Probe, threshold from other groups",
    "in_sample": "Probe, in-sample threshold (the paper's)",
    "scaffold_held_out": "Scaffold, threshold from other groups",
}


def controls(results: Results) -> Table:
    rows = []
    if random := tested(results.get("random_init")):
        rows += [
            score_row(
                "Random init + position", random["joint"], "trained − this", random["training_gap"]
            ),
            score_row("Random init, all layers pooled", random["all_layers"]),
            score_row(_flagged("Random init, layer 0", random["layer_0"]), random["layer_0"]),
        ]
    for target in TARGETS:
        for name, baseline in baselines_of(results, target).items():
            label, gap = f"Residual + {name}, {target}", baseline["joint_minus_residual"]
            rows.append(score_row(label, baseline["joint"], "this − probe", gap))
    if mlp := tested(results.get("mlp")):
        rows.append(score_row(f"Linear probe on the MLP's {mlp['folds']} folds", mlp["linear"]))
    if nulls := tested(results.get("random_label")):
        rows += null_rows("Residual + position", nulls["joint"])
    rows += null_rows("Random init", random["random_label"] if random else None)
    return Table("controls", "Further controls", rows)


def _flagged(name: str, score: ProbeScore | Layer) -> str:
    return f"{name} (constant features)" if score["constant_features"] else name


def layers(results: Results) -> Table:
    rows: list[Row] = []
    for layer in by_layer["profile"] if (by_layer := tested(results.get("layers"))) else ():
        scores = {target.capitalize(): layer[target] for target in TARGETS}
        raw = {name: auroc(score) for name, score in scores.items()}
        ends = layer["direct"]["ci_simultaneous"]
        band = {"Direct, corrected": Number(layer["direct"]["auroc"], ends)} if ends else {}
        flipped = {
            f"{n}, sign-resolved": number(s["sign_resolved"] if s else None)
            for n, s in scores.items()
        }
        rows.append({"Layer": _flagged(str(layer["layer"]), layer), **raw, **band, **flipped})
    note = (
        "The corrected interval holds for all layers at once. "
        "Sign-resolved values flip an AUROC under 0.5, as the paper's Table 4 does."
    )
    return Table("layers", "Both probes at every layer", rows, note)


def ablations(results: Results) -> Table:
    rows = []
    if ablated := tested(results.get("ablations")):
        described = {**_VARIANTS, "V4": f"layer {ablated['single_layer']} only"}
        scores = {f"{key}: {described[key]}": value for key, value in ablated["variants"].items()}
        scores |= {f"V1 at {site}": value for site, value in ablated["sites"].items()}
        for name, score in scores.items():
            gap = score["minus_canonical"] if any(score["minus_canonical"]["ci"]) else None
            rows.append(score_row(_flagged(name, score), score, "this − probe" * bool(gap), gap))
        back, gap = ablated["reversed"], ablated["reversed"]["minus_forward"]
        rows.append(score_row("V1, shown reversed pairs", back, "this − probe", gap))
    return Table("ablations", "Inputs, sites and direction", rows)


def strata(results: Results, key: Literal["hops", "length", "tool_pair"], title: str) -> Table:
    stratified, note = tested(results.get("strata")), ""
    rows: list[Row] = [
        {
            "Stratum": stratum["name"],
            "Labels": stratum["target"],
            "Pairs": stratum["pairs"],
            "Positives": stratum["positives"],
            "AUROC": auroc(score := tested(stratum["score"])) or "not testable",
            "Scaffold's AUROC": number(score["scaffold"] if score else None),
        }
        for stratum in (stratified[key] if stratified else ())
    ]
    if stratified and key == "tool_pair":
        counts = (f"{n} tool pairs ({t})" for t, n in stratified["untestable_tool_pairs"].items())
        note = f"Left out, for want of each class in two groups: {', '.join(counts)}."
    return Table(f"strata_{key}", title, rows, note)


def _decodings(results: Results) -> dict[str, Decoding]:
    result = tested(results.get("decoded"))
    return {name: d for key, name in _DECODINGS.items() if result and (d := tested(result[key]))}


def decoded(results: Results) -> Table:
    rows: list[Row] = [
        {
            "Decoder": name,
            "Precision": number(decoding["precision"], ".2f"),
            "Recall": number(decoding["recall"], ".2f"),
            "F1": number(decoding["f1"], ".2f"),
            "Median distance": number(decoding["median_distance"], ".2f"),
            "Mean distance": number(decoding["mean_distance"], ".2f"),
            "Exact": number(decoding["exact_share"], ".0%"),
        }
        for name, decoding in _decodings(results).items()
    ]
    note = "A distance counts the edges in which a decoded graph and the oracle's differ."
    note += " “Exact” is the share of trajectories with a distance of 0."
    return Table("decoded", "Decoded graphs", rows, note)


def _paired(test: Paired) -> Row:
    d, p = number(test["cohens_d"], "+.2f"), number(test["wilcoxon_p"], "p")
    return {"Groups": test["groups"], "Cohen's d": d, "Wilcoxon p": p}


def alternatives(results: Results) -> Table:
    rows: list[Row] = []
    for name, decoding in _decodings(results).items():
        wrong = {
            "scrambled oracle": decoding["scrambled"],
            "another task's": tested(decoding["other_task"]),
        }
        for against, alternative in wrong.items():
            if alternative:
                median = number(alternative["median_distance"], ".1f")
                shift = number(alternative["mean_shift"], "+.2f")
                row: Row = {"Decoder": name, "Against": against, "Median distance": median}
                rows.append({**row, "Mean shift": shift, **_paired(alternative)})
    note = "The shift is the distance to the wrong graph, less that to the right one."
    return Table("alternatives", "Decoded graphs against wrong oracles", rows, note)


def consistency(results: Results) -> Table:
    graphs = {name: decoding["consistency"] for name, decoding in _decodings(results).items()}
    if every := tested(results.get("decoded")):
        name = "Probe, each trajectory's best threshold (the paper's)"
        graphs[name] = every["consistency_per_trajectory"]
        graphs["The oracle itself"] = every["oracle_consistency"]
    rows: list[Row] = []
    for name, tried in graphs.items():
        if result := tested(tried):
            row: Row = {"Graphs": name, "Observed": number(result["observed"])}
            rows.append({**row, "If independent": number(result["independent"]), **_paired(result)})
    note = "How often i → k is an edge where i → j and j → k are. The test is one-sided."
    return Table("consistency", "Transitive consistency", rows, note)


def typed_oracle(results: Results, target: Target) -> Table:
    table = main_table((typed := tested(results.get("typed_oracle"))) or {}, target)
    note = table.note
    if typed:
        agreed = typed["agreement"]
        note += f" Typed edges against {agreed['reference']} ones: {ratios(agreed)}."
    return Table(f"typed_{target}", f"{table.title} under the typed oracle", table.records, note)


def ratios(agreed: Agreement) -> str:
    keys: Final = ("precision", "recall", "f1")
    return ", ".join(f"{key} {number(agreed[key]) or 'undefined'}" for key in keys)


def early_failure(results: Results) -> Table:
    rows: list[Row] = []
    every = tested(results.get("early_failure"))
    for calls, tried in every["horizons"].items() if every else ():
        if horizon := tested(tried):
            seen = {"Calls seen": calls + flagged_power(horizon)}
            counts = {"Trajectories": horizon["trajectories"], "Failed": horizon["failed"]}
            rows.append({**seen, **counts, "Features": "edge", "AUROC": auroc(horizon["edge"])})
            for key in FAILURE_BASELINES:
                gap = delta(horizon[key]["edge_minus_this"])
                scores: Row = {"AUROC": auroc(horizon[key]), "Edge − this": gap}
                if horizon[key]["ci_paper"][1] < 0.5:
                    scores = {"AUROC": "no signal"}
                rows.append({**seen, "Features": key.replace("_", "-"), **scores})
    note = (
        "Nothing after the last call seen is used. The verdict rests on two calls alone. “No "
        "signal” stands for a baseline under 0.5 in nearly every resample: leaving a task out has "
        "tilted its fit against that task, so a lead over it would mean nothing."
    )
    return Table("early_failure", "Predicting failure from the first calls", rows, note)


def used_later(results: Results) -> Table:
    rows, note = list[Row](), ""
    if probe := tested(results.get("used_later")):
        gap = probe["residual_minus_baseline"]
        baseline = score_row("Place and tool name", probe["baseline"], "probe − this", gap)
        rows = [
            {column: cell for column, cell in row.items() if column != "Within tool pair"}
            for row in (score_row("Per-call probe", probe), baseline)
        ]
        note = f"{probe['used']:,} of {probe['calls']:,} outputs are used later."
    return Table("used_later", "Will this call's output be used?", rows, note)
