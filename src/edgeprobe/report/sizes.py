"""The finding against the models' parameter counts."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from edgeprobe.report.figure import BLUE, INK, Figure, draw
from edgeprobe.report.table import Number, Row, Table, auroc, delta
from edgeprobe.results.comparison import Comparison, Sized

SCORERS = {
    "probe": "The paper's probe",
    "transitive": "On transitive edges",
    "bilinear": "Bilinear probe",
    "relational": "Attention",
}


def parameters_text(count: int) -> str:
    """Write a count as models are named: 135M, 1.7B, 33B."""
    unit, suffix = (1e9, "B") if count >= 999.5e6 else (1e6, "M")
    size = count / unit
    return f"{size:.0f}{suffix}" if size >= 10 else f"{size:.2g}{suffix}"


def size_table(comparison: Comparison) -> Table:
    rows: list[Row] = [
        {
            **{"Run": run["name"], "Parameters": run["parameters"]},
            "The probe's AUROC": auroc(run["direct"]),
            **{SCORERS[scorer]: delta(bits) for scorer, bits in run["bits"].items()},
        }
        for run in chain(*comparison["sizes"])
    ]
    note = "Each scorer's gain over position, tool names and lengths, in bits per pair."
    return Table("sizes", "The finding by model size", rows, note)


def size_curves(comparison: Comparison) -> Iterator[Figure]:
    note = (
        "Models on the same conversations, with 95% intervals. The gains are over position, tool "
        "names and lengths. Models of different families differ by more than their size."
    )
    for place, runs in enumerate(comparison["sizes"], 1):
        yield draw(f"sizes_{place}", "The finding against size", note, 2.8, partial(_paint, runs))


def _paint(runs: Sequence[Sized], canvas: Canvas) -> None:
    scorers = [scorer for scorer in SCORERS if any(scorer in run["bits"] for run in runs)]
    first, *others = canvas.subplots(1, 1 + len(scorers), squeeze=False)[0]
    counts = [run["parameters"] for run in runs]
    _curve(first, counts, [auroc(run["direct"]) for run in runs])
    first.set_title(SCORERS["probe"], fontsize=9)
    first.set_ylabel("AUROC")
    for axes, scorer in zip(others, scorers, strict=True):
        if axes is others[0]:
            axes.set_ylabel("Gain in bits per pair")
        else:
            axes.sharey(others[0])
        _curve(axes, counts, [delta(run["bits"].get(scorer)) for run in runs])
        axes.axhline(0, color=INK, linewidth=0.6, linestyle=":")
        axes.set_title(SCORERS[scorer], fontsize=9)
    canvas.supxlabel("Parameters", fontsize=9)


def _curve(axes: Axes, counts: Sequence[int], cells: Sequence[Number | None]) -> None:
    points = [(count, cell) for count, cell in zip(counts, cells, strict=True) if cell]
    axes.plot([count for count, _ in points], [c.value for _, c in points], "o-", color=BLUE)
    for count, cell in points:
        axes.plot([count, count], cell.interval or [cell.value] * 2, color=BLUE)
    axes.set(xscale="log", xlim=(counts[0] / 1.5, counts[-1] * 1.5))
    axes.set_xticks(counts, [*map(parameters_text, counts)], fontsize=7)
    axes.minorticks_off()
