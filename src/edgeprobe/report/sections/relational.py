"""Figures of the scorers that name the source."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from edgeprobe.report.figure import Figure, draw
from edgeprobe.report.sections.charts import dots
from edgeprobe.report.sections.sources import CHARTED, MEASURES, scorers_of
from edgeprobe.report.table import HEAD_NAMES, head_name
from edgeprobe.results.estimates import tested
from edgeprobe.results.run import Results


def scorers(results: Results) -> Iterator[Figure]:
    shown = scorers_of(results)
    keys = [key for key in CHARTED if shown and shown["Attention"][key] is not None]

    def paint(canvas: Canvas) -> None:
        dots(canvas, shown, {key: MEASURES[key] for key in keys})

    if keys:
        note = "Out of fold, with 95% intervals. Tool names tell nothing in any of these."
        yield draw("sources", "Naming the source", note, 1 + 0.24 * len(shown), paint)


def heads(results: Results) -> Iterator[Figure]:
    if not (relational := tested(results.get("relational"))):
        return
    blocks, chosen = relational["heads"]["within_tool_pair"], relational["heads"]["chosen"]
    grid = np.full((max(map(len, blocks), default=0), len(blocks)), np.nan)
    for block, values in enumerate(blocks):
        grid[: len(values), block] = values

    def paint(canvas: Canvas) -> None:
        axes = canvas.subplots()
        edges = np.arange(len(blocks) + 1) - 0.5, np.arange(len(grid) + 1) - 0.5
        cells = axes.pcolormesh(*edges, grid, cmap="PuOr", vmin=0, vmax=1)
        bar = canvas.colorbar(cells, label="AUROC within tool pairs")
        if bar.solids:
            bar.solids.set(rasterized=False, edgecolor="face")
        axes.set(xlabel="Block (L)", ylabel="Head (H)")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    if np.isfinite(grid).any():
        folds = sum(chosen.values())
        times = (f"{head_name(head)} in {count} of {folds} folds" for head, count in chosen.items())
        note = (
            "Each head's own attention, with nothing fitted. The best cell of a map flatters; the "
            "table's best head is chosen on other groups: "
            f"{', '.join(times)}. {HEAD_NAMES}"
        )
        if (clear := relational["heads"]["above_chance"]) is not None:
            note += f" Corrected for all heads, {len(clear)} are clear of chance."
        yield draw("heads", "Which heads carry it", note, 3.2, paint)
