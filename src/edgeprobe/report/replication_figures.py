"""The paper's figures whose values it gives, drawn with ours beside them."""

from collections.abc import Iterator
from itertools import cycle
from typing import Literal

from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D

from edgeprobe.graphs.pairs import TARGETS
from edgeprobe.report.figure import BLUE, GREY, INK, MARKERS, ORANGE, Figure, draw
from edgeprobe.results.replication import Replication

PAPER, OURS, STRICT = "The paper's", "Ours, its settings", "Ours, stricter"
SIDES: dict[Literal["paper", "ours", "strict"], str] = {
    "paper": PAPER,
    "ours": OURS,
    "strict": STRICT,
}
_STYLES = {"paper": (GREY, "s"), "ours": (BLUE, "o"), "strict": (ORANGE, "^")}


def layer_figure(replication: Replication) -> Iterator[Figure]:
    (lines,) = (e["lines"] for e in replication["exhibits"] if e["name"] == "table_4")

    def paint(canvas: Canvas) -> None:
        panels = canvas.subplots(1, len(TARGETS), sharey=True)
        for axes, target in zip(panels, TARGETS, strict=True):
            # A line's key ends in the paper's layer, of 64.
            own = {int(n["key"].rsplit(".")[-1]) / 64: n for n in lines if target in n["key"]}
            for side, label in SIDES.items():
                points = {depth: score for depth, line in own.items() if (score := line[side])}
                (colour, mark), values = _STYLES[side], [s["value"] for s in points.values()]
                axes.plot(
                    list(points), values, marker=mark, markersize=4, color=colour, label=label
                )
                if bands := [score["ci"] for score in points.values() if score["ci"]]:
                    low, high = zip(*bands, strict=True)
                    axes.fill_between(
                        list(points), low, high, color=colour, alpha=0.13, linewidth=0
                    )
            axes.set(title=target.capitalize(), xlabel="Share of the model's depth")
        panels[0].set_ylabel("AUROC")
        canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)

    if any(line["ours"] for line in lines):
        note = "Table 4, drawn. A layer whose features are constant scores exactly 0.5."
        yield draw("figure_3", "Figures 1, 3 and 7: the probe by depth", note, 3.2, paint)


def trend_figure(replication: Replication) -> Iterator[Figure]:
    points = {
        side: [
            (row["title"], position["value"], gain, "transitive: underpowered" in scores["guards"])
            for row in replication["benchmarks"]
            if (scores := row[side])
            and (position := scores["position"])
            and (gain := scores["gain"])
        ]
        for side in SIDES
    }
    titles = dict.fromkeys(title for side in SIDES for title, *_ in points[side])
    markers = dict(zip(titles, cycle(MARKERS)))

    def paint(canvas: Canvas) -> None:
        panels = canvas.subplots(1, len(SIDES), sharex=True, sharey=True)
        for axes, (side, label) in zip(panels, SIDES.items(), strict=True):
            colour, _ = _STYLES[side]
            for title, x, gain, is_weak in points[side]:
                fill = "none" if is_weak else "full"
                axes.plot([x, x], gain["ci"] or [gain["value"]] * 2, color=colour, linewidth=1)
                axes.plot(x, gain["value"], markers[title], color=colour, fillstyle=fill)
            axes.axhline(0, color=INK, linewidth=0.6, linestyle=":")
            axes.margins(x=0.1)
            axes.set(title=label, xlabel="Position's AUROC")
        panels[0].set_ylabel("Probe − position")
        keys = [Line2D([], [], marker=mark, color=INK, linewidth=0) for mark in markers.values()]
        canvas.legend(keys, list(markers), loc="outside lower center", ncols=4)

    if points["ours"]:
        note = (
            "Transitive-only edges; hollow points are underpowered. Position stands on both axes, "
            "which alone makes the points fall, so no trend is fitted."
        )
        yield draw("figure_4", "Figure 4: the gain against position", note, 3.6, paint)
