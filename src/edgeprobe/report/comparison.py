"""The tables, figures and page of a comparison."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, cycle, product
from pathlib import Path
from typing import Final, Literal

from matplotlib.figure import Figure as Canvas

from edgeprobe.graphs.pairs import TARGETS
from edgeprobe.report.figure import BLUE, GREEN, GREY, INK, MARKERS, ORANGE, PINK, Figure, draw
from edgeprobe.report.page import Sections, write_page
from edgeprobe.report.sections.sources import CHARTED, MEASURES, measure, measure_cells
from edgeprobe.report.sizes import size_curves, size_table
from edgeprobe.report.table import Row, Table, auroc, delta, number
from edgeprobe.results.comparison import BothProbes, Comparison, Depths, RunSummary, Transfer
from edgeprobe.results.estimates import Measures, Verdict, tested
from edgeprobe.utils.layers import PAPER_DEPTHS
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.text import shorten

_COLOURS = (BLUE, ORANGE, GREEN, PINK, GREY)
_SCORES: Final = ("direct", "transitive", "position")
_SCORERS: dict[Literal["attention", "paper"], str] = {
    "attention": "Attention",
    "paper": "The paper's probe",
}


def write_comparison(folder: Path, comparison: Comparison) -> None:
    runs = comparison["runs"]
    sections: Sections = {
        "Benchmarks": [benchmarks(comparison), *_trend(comparison), seeds(comparison)],
        "Size": [*size_curves(comparison), size_table(comparison)],
        "Models": [*_model_by_model(comparison), models(comparison)],
        "Transfer": [transfer(comparison), attention_transfer(comparison)],
        "Depth": [*_profiles(comparison), depths(comparison)],
        "Not compared": [not_compared(comparison)],
    }
    verdicts = [statement(run) for run in runs]
    lead = f"{len(runs)} runs."
    if differing := _differing(comparison):
        lead += f" They differ in their {', '.join(differing)}, which can move a score by itself."
    write_page(folder, sections, " · ".join(run["name"] for run in runs), [lead], verdicts)


def _differing(comparison: Comparison) -> list[str]:
    first, *others = (run["choices"] for run in comparison["runs"])
    return [key for key in first if any(other[key] != first[key] for other in others)]


def statement(run: RunSummary) -> Verdict:
    """Return a run's finding for the paper's probe."""
    finding = run["finding"]
    rung = f"rung {finding['rung']} of 4"
    return Verdict(question=run["name"], answer=rung, sentence=finding["sentence"])


def benchmarks(comparison: Comparison) -> Table:
    named = dict.fromkeys(("oracle", "site", *_differing(comparison)))
    rows: list[Row] = [
        {
            **{"Run": run["name"], "Model": run["model"]},
            **{key.capitalize(): run["choices"][key] for key in named},
            "Groups": run["groups"],
            **{key.capitalize(): auroc(run[key]) for key in _SCORES},
            "Probe − position": delta(run["residual_minus_position"]),
            "Guards": "; ".join(run["guards"]),
        }
        for run in comparison["runs"]
    ]
    note = "Position, and the gap to it, are on the transitive labels."
    choices = comparison["runs"][0]["choices"]
    if shared := [f"{key}: {value}" for key, value in choices.items() if key not in named]:
        note += f" The same in all runs are {'; '.join(shared)}."
    note += "".join(
        f" {trend['model']}: Spearman ρ between the two is {trend['spearman']:+.2f} over "  # noqa: RUF001
        f"{trend['benchmarks']} benchmarks, which is descriptive only."
        for trend in comparison["trends"]
        if "spearman" in trend
    )
    return Table("benchmarks", "The runs side by side", rows, note)


def seeds(comparison: Comparison) -> Table:
    rows: list[Row] = []
    for alike in comparison["seeds"]:
        spreads = {key.capitalize(): alike[key] for key in _SCORES}
        spreads["Probe − position"] = alike["residual_minus_position"]
        for statistic in ("mean", "sd"):
            cells = {name: number(s[statistic] if s else None) for name, s in spreads.items()}
            rows.append({"Runs": ", ".join(alike["runs"]), "Statistic": statistic, **cells})
    note = "Runs with one model, the same settings and much the same tools count as rollouts."
    return Table("seeds", "Mean and SD over rollouts", rows, note)


def _transfers(comparison: Comparison) -> Iterator[tuple[Row, Transfer]]:
    for transferred in filter(None, map(tested, comparison["transfer"])):
        way = (
            f"{transferred['source']} → {transferred['target']}"
            + " (underpowered)" * transferred["underpowered"]
        )
        yield {"Trained → scored": way}, transferred


def transfer(comparison: Comparison) -> Table:
    rows: list[Row] = []
    for way, transferred in _transfers(comparison):
        within = {"Within tool pair": number(transferred["within_tool_pair"])}
        rows.append({**way, "Reader": "edge probe", "AUROC": auroc(transferred), **within})
        for name, baseline in transferred["baselines"].items():
            gap = delta(baseline["residual_minus_this"])
            rows.append({**way, "Reader": name, "AUROC": auroc(baseline), "Probe − this": gap})
    note = "Direct edges. A task that both runs have is scored by a probe trained without it."
    return Table("transfer", "Zero-shot transfer", rows, note)


def attention_transfer(comparison: Comparison) -> Table:
    rows: list[Row] = []
    for way, transferred in _transfers(comparison):
        if ours := tested(transferred["attention"]):
            scorers: dict[str, Measures] = {"attention": ours, **ours["baselines"]}
            rows += [{**way, "Reader": name, **measure_cells(s)} for name, s in scorers.items()]
    return Table("attention_transfer", "Zero-shot transfer of the attention reader", rows)


def models(comparison: Comparison) -> Table:
    rows: list[Row] = [
        {"Run": run["name"], "Reader": name, **measure_cells(run[key])}
        for run in chain(*comparison["models"])
        for key, name in _SCORERS.items()
    ]
    return Table("models", "Models on the same conversations", rows)


def _model_by_model(comparison: Comparison) -> Iterator[Figure]:
    def paint(runs: list[BothProbes], canvas: Canvas) -> None:
        panels = canvas.subplots(1, len(CHARTED), sharex=True, sharey=True)
        for axes, key in zip(panels, CHARTED, strict=True):
            for (scorer, name), colour, mark in zip(_SCORERS.items(), _COLOURS, "os", strict=False):
                cells = {row: c for row, run in enumerate(runs) if (c := measure(run[scorer], key))}
                for row, cell in cells.items():
                    axes.plot(cell.interval, [row, row], color=colour, linewidth=2)
                values = [cell.value for cell in cells.values()]
                axes.plot(values, list(cells), mark, color=colour, label=name)
            axes.set(title=MEASURES[key], ylim=(len(runs) - 0.5, -0.5))
        panels[0].set_yticks(range(len(runs)), [_label(run) for run in runs])
        canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)

    for place, runs in enumerate(comparison["models"], 1):
        title, note = "Two readers, model by model", "Out of fold, with 95% intervals."
        yield draw(f"models_{place}", title, note, 1.3 + 0.3 * len(runs), partial(paint, runs))


def depths(comparison: Comparison) -> Table:
    rows: list[Row] = []
    for depth, run in product((f"{k}/64" for k in PAPER_DEPTHS), comparison["depths"]):
        at = run["profile"][run["matched"][depth]]
        scores = {target.capitalize(): auroc(at[target]) for target in TARGETS}
        rows.append({"Depth": depth, "Run": run["name"], "Layer": at["layer"], **scores})
    note = "Runs with other trajectories or settings differ by more than their models."
    return Table("depths", "At matched fractional depth", rows, note)


def not_compared(comparison: Comparison) -> Table:
    reasons: list[tuple[str, object]] = [
        (f"Trend for {t['model']}", t.get("reason")) for t in comparison["trends"]
    ]
    reasons += [
        (f"{apart['part'].capitalize()} of {', '.join(apart['runs'])}", apart["reason"])
        for apart in comparison["kept_apart"]
    ]
    ways = {f"Transfer {t['source']} → {t['target']}": t for t in comparison["transfer"]}
    reasons += [(name, transferred.get("reason")) for name, transferred in ways.items()]
    for name, tried in ways.items():
        if transferred := tested(tried):
            reasons.append((f"{name}, attention", transferred["attention"].get("reason")))
    profiled = {run["name"] for run in comparison["depths"]}
    lacking = (run["name"] for run in comparison["runs"] if run["name"] not in profiled)
    reasons += [(f"Depths of {name}", "it has no layer profile") for name in lacking]
    rows = [{"What": what, "Why": str(why)} for what, why in reasons if why]
    return Table("not_compared", "What could not be compared", rows)


def _label(run: RunSummary | Depths | BothProbes) -> str:
    return shorten(displayable(run["name"]), 30)


def _trend(comparison: Comparison) -> Iterator[Figure]:
    runs = [
        (run, position["auroc"], gap)
        for run in comparison["runs"]
        if (position := run["position"]) and (gap := run["residual_minus_position"])
    ]

    def paint(canvas: Canvas) -> None:
        axes, points = canvas.subplots(), []
        for (run, x, gap), colour, marker in zip(runs, cycle(_COLOURS), cycle(MARKERS)):
            fill = "none" if "transitive: underpowered" in run["guards"] else "full"
            axes.plot([x, x], gap["ci"], color=colour)
            points += axes.plot(x, gap["delta"], marker, color=colour, fillstyle=fill)
        labels = [_label(run) for run, *_ in runs]
        canvas.legend(points, labels, loc="outside lower center", ncols=4)
        axes.axhline(0, color=INK, linewidth=0.6, linestyle=":")
        axes.set(xlabel="Position's AUROC", ylabel="Probe − position")

    if runs:
        note = (
            "Transitive labels, with 95% intervals; hollow points are underpowered. Descriptive "
            "only: position stands on both axes, which alone makes the points fall."
        )
        # On a phone, the legend has a line for each run.
        height = 3.2 + 0.2 * len(runs)
        yield draw("trend", "The gain over position, against position", note, height, paint)


def _profiles(comparison: Comparison) -> Iterator[Figure]:
    def paint(canvas: Canvas) -> None:
        panels = canvas.subplots(1, 2, sharey=True)
        for axes, target in zip(panels, TARGETS, strict=True):
            for run, colour, marker in zip(comparison["depths"], cycle(_COLOURS), cycle(MARKERS)):
                line = {
                    at["depth"]: score["auroc"] for at in run["profile"] if (score := at[target])
                }
                axes.plot(
                    list(line), list(line.values()), color=colour, marker=marker, markersize=3
                )
            axes.set(title=target.capitalize(), xlabel="Fractional depth")
        panels[0].set_ylabel("AUROC")
        labels = [_label(run) for run in comparison["depths"]]
        canvas.legend(panels[0].lines, labels, loc="outside lower center", ncols=4)

    if comparison["depths"]:
        yield draw("profiles", "Layer profiles", "Raw AUROC of single-layer probes.", 3.2, paint)
