"""The counterfactuals' tables and figures."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from edgeprobe.report.figure import BLUE, ORANGE, Figure, draw
from edgeprobe.report.table import Number, Row, Table, number
from edgeprobe.results.estimates import Effect, tested
from edgeprobe.results.interventions import Counterfactual, Kind, Perturbation
from edgeprobe.results.power import caution, shortfall
from edgeprobe.results.run import MODES, Results

_LABELS = dict(zip(MODES, ("teacher-forced", "live"), strict=True))
_KINDS: dict[Kind, str] = {
    "swap": "“swap” puts another output's valid value in the place of one value",
    "flip": "“flip” changes two or three characters of one value",
    "replace": "“replace” changes every value, and keeps the keys",
    "empty": "“empty” leaves only {}",
    "none": "“none” changes nothing, to measure the noise",
}
KINDS_EXPLAINED = f"{'; '.join(_KINDS.values())}."
CHANGED_OUTPUTS = (
    "One output in the middle of each trajectory is changed, and the probe decodes the graph "
    "again. The later calls, the plan, are either held fixed or made anew by a live agent. "
    f"There are five kinds of change: {KINDS_EXPLAINED}"
)


def _modes(results: Results) -> dict[str, Counterfactual]:
    modes = results.get("counterfactual", {})
    return {label: result for mode, label in _LABELS.items() if (result := tested(modes.get(mode)))}


def _kinds(results: Results) -> Iterator[tuple[str, Kind, Perturbation]]:
    for label, mode in _modes(results).items():
        yield from (
            (label, k, perturbation)
            for k, tried in mode["kinds"].items()
            if (perturbation := tested(tried))
        )


def _effect(effect: Effect) -> Row:
    d, ends, p = effect["cohens_d"], effect["cohens_d_ci"], effect["wilcoxon_p"]
    disagree = ends and (ends[0] > 0 or ends[1] < 0) != (p <= 0.05)
    return {
        "Mean": number(effect["mean_shift"], "+.2f"),
        "Cohen's d": None if d is None else Number(d, ends, "+.2f"),
        "Wilcoxon p": number(p, "p"),
        **({"Caution": "d's interval and the rank test disagree"} if disagree else {}),
    }


def counterfactual_tables(results: Results) -> Iterator[Table]:
    distances, shifts, audits = list[Row](), list[Row](), list[Row]()
    for mode, kind, perturbation in _kinds(results):
        row: Row = {"Mode": mode, "Output": kind}
        counts = {"N": perturbation["trajectories"], "Effective N": perturbation["effective_n"]}
        drift = {"Drift AUROC": number(perturbation["drift_auroc"])}
        distances.append({**row, **counts, **_effect(perturbation["oracle_distance"]), **drift})
        moved, logits = (
            number(perturbation["share_moved"], ".0%"),
            number(perturbation["mean_logit_shift"]),
        )
        row = {
            **row,
            **_effect(perturbation["plan_shift"]),
            "Moved": moved,
            "Mean |Δ logit|": logits,
        }
        paper = perturbation["plan_shift_paper"]["cohens_d"]
        shifts.append({**row, "d as in the paper": number(paper, "+.2f")})
        if audit := tested(perturbation["reward"]):
            counts = {"N": audit["trajectories"], "Other calls made": perturbation["replanned"]}
            counts |= {"Clean": audit["clean"], "Perturbed": audit["perturbed"]}
            tests = {"McNemar p": audit["mcnemar_p"], "The paper's Fisher p": audit["fisher_p"]}
            cells = {name: number(p, "p") for name, p in tests.items()}
            audits.append({"Output": kind, **counts, **cells})
    contrasts: list[Row] = [
        {"Mode": label, "Against": kind, "Groups": gap["groups"], **_effect(gap)}
        for label, mode in _modes(results).items()
        for kind, tried in mode["structure_minus_value"].items()
        if (gap := tested(tried))
    ]
    groups = (perturbation["plan_shift"]["groups"] for *_, perturbation in _kinds(results))
    weak = caution(shortfall(min(groups, default=0)))
    title = "Change in the decoded graph's distance from the oracle"
    note = (
        "In edges. The effective N counts the changes to a value that is used later. "
        "Drift AUROC is how well the distance tells perturbed from clean. "
        f"Each effect is less that of “none”. As to the output, {KINDS_EXPLAINED}"
    )
    yield Table("oracle_distance", title, distances, note + weak)
    title = "Distance between the clean and the perturbed decoded graph"
    note = (
        "Less the distance that an unchanged output gives. The paper's d has nothing taken off, "
        "so rounding alone makes it positive."
    )
    yield Table("plan_shift", title, shifts, note + weak)
    title = "The emptied output's distance, less each value corruption's"
    note = "In edges that the decoded graph moves, on the same trajectories."
    yield Table("structure_minus_value", title, contrasts, note + weak)
    yield Table("reward_audit", "Tasks solved, clean and perturbed", audits)


def distances(results: Results) -> Iterator[Figure]:
    for mode, label in _LABELS.items():
        shown = {kind: f for m, kind, f in _kinds(results) if m == label and kind != "none"}

        def paint(canvas: Canvas, shown: Mapping[Any, Perturbation] = shown) -> None:
            panels = canvas.subplots(1, len(shown), sharex=True, sharey=True, squeeze=False)[0]
            top = max(max(f["clean_distances"] + f["perturbed_distances"]) for f in shown.values())
            bins = (np.arange(top + 2) - 0.5).tolist()
            for axes, (kind, perturbation) in zip(panels, shown.items(), strict=True):
                axes.hist(
                    perturbation["clean_distances"], bins, color=BLUE, alpha=0.4, label="clean"
                )
                after = perturbation["perturbed_distances"]
                axes.hist(after, bins, color=ORANGE, histtype="step", label="perturbed")
                axes.set(title=kind.capitalize(), xlabel="Distance")
                axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
            panels[0].set_ylabel("Trajectories")
            panels[0].yaxis.set_major_locator(MaxNLocator(4, integer=True))
            entries = panels[0].get_legend_handles_labels()
            canvas.legend(*entries, loc="outside lower center", ncols=2)

        if shown:
            note = "A distance counts the edges in which the decoded graph and the oracle's differ."
            yield draw(f"distances_{mode}", f"Clean and perturbed, {label}", note, 2.4, paint)
