"""Figures of scores: scorers side by side, the layer profile, and the nulls."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from edgeprobe.graphs.pairs import TARGETS
from edgeprobe.report.figure import BLUE, GREY, INK, ORANGE, PINK, Figure, draw
from edgeprobe.report.sections.finding import BASELINES, SCORERS, contrasts_of
from edgeprobe.report.sections.sources import Measure, measure
from edgeprobe.results.estimates import Score, tested
from edgeprobe.results.finding import is_gain
from edgeprobe.results.run import Results, baselines_of, nulls_of, probe_of
from edgeprobe.results.rungs import evidence_of
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.numbers import p_phrase
from edgeprobe.utils.text import shorten


def dots(
    canvas: Canvas, shown: Mapping[str, Score], titles: dict[Measure | Literal["auroc"], str]
) -> None:
    """Draw a panel for each measure and a row for each scorer, of which the first stands out."""
    panels = canvas.subplots(1, len(titles), sharey=True, sharex=True, squeeze=False)[0]
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        for row, score in enumerate(shown.values()):
            if cell := measure(score, key):
                colour = GREY if row else BLUE
                axes.plot(cell.interval or (), [row, row], color=colour, linewidth=2)
                axes.plot(cell.value, row, "s" if row else "o", color=colour)
        # What chance gives in a choice among like calls depends on how many they are.
        if key != "top1":
            axes.axvline(0.5, color=INK, linewidth=0.6, linestyle=":")
        axes.set(title=title, ylim=(len(shown) - 0.5, -0.5))
    panels[0].set_yticks(range(len(shown)), [shorten(displayable(name), 40) for name in shown])


def scorers(results: Results) -> Iterator[Figure]:
    if not (probe := probe_of(results, "direct")):
        return
    shown: dict[str, Score] = {"Edge probe": probe}
    shown |= {name.capitalize(): b for name, b in baselines_of(results, "direct").items()}
    if random := tested(results.get("random_init")):
        shown["Random init"] = random
    shown |= {f"{name} (yours)": own for name, own in results.get("scorers", {}).items()}

    def paint(canvas: Canvas) -> None:
        dots(canvas, shown, {"auroc": "AUROC, all pairs", "within_tool_pair": "Within tool pair"})

    note = (
        "Direct edges, with 95% intervals. The baselines use no model. Position knows where the "
        "two calls stand. The scaffolds also know their tools' names, which tell nothing within a "
        "tool pair. Surface form also knows how far the output's and the arguments' texts overlap."
    )
    yield draw("readers", "The probe beside its baselines", note, 1 + 0.3 * len(shown), paint)


def layer_profile(results: Results) -> Iterator[Figure]:
    if not (by_layer := tested(results.get("layers"))):
        return
    layers = [entry["layer"] for entry in by_layer["profile"]]
    profiles = {t: [score for entry in by_layer["profile"] if (score := entry[t])] for t in TARGETS}
    targets = [target for target in TARGETS if profiles[target]]

    def paint(canvas: Canvas) -> None:
        panels = canvas.subplots(1, len(targets), sharey=True, squeeze=False)[0]
        for axes, target in zip(panels, targets, strict=True):
            values = [score["auroc"] for score in profiles[target]]
            low, high = np.transpose([s["ci_simultaneous"] or s["ci"] for s in profiles[target]])
            axes.plot(layers, values, "o-", markersize=3, color=BLUE, label="probe on one layer")
            axes.fill_between(layers, low, high, color=BLUE, alpha=0.15, linewidth=0)
            if scaffold := baselines_of(results, target).get("scaffold"):
                axes.axhline(
                    scaffold["auroc"], color=INK, linewidth=0.8, linestyle="-.", label="scaffold"
                )
            for key, colour in (("graph_swap", ORANGE), ("uniform", GREY)):
                if null := nulls_of(results, target).get(key):
                    band = null["mean"] - 2 * null["sd"], null["mean"] + 2 * null["sd"]
                    label = f"{key.replace('_', ' ')} null"
                    axes.axhspan(*band, color=colour, alpha=0.18, linewidth=0, label=label)
                    axes.axhline(null["max"], color=colour, linewidth=0.8, linestyle="--")
            axes.set(title=target.capitalize(), xlabel="Layer")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        panels[0].set_ylabel("AUROC")
        canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)

    note = (
        "Raw AUROC, in a 95% band that holds for all layers at once if the table gives one. "
        "The null bands are the pooled probe's mean ± 2 SD, and the "
        "dashed lines their maxima. Constant features score exactly 0.5."
    )
    yield draw("layers", "The graph, layer by layer", note, 3.4, paint)


def nulls(results: Results) -> Iterator[Figure]:
    colours = {"graph_swap": ORANGE, "within_tool_pair": PINK, "uniform": GREY}
    if not (shuffled := nulls_of(results, "direct")):
        return

    def paint(canvas: Canvas) -> None:
        panels = canvas.subplots(1, len(shuffled), sharex=True, squeeze=False)[0]
        for axes, (key, null) in zip(panels, shuffled.items(), strict=True):
            bins = np.linspace(0, 1, 201).tolist()
            axes.hist(null["aurocs"], bins, color=colours[key], histtype="stepfilled")
            axes.axvline(null["observed"], color=BLUE)
            title = f"{key.replace('_', ' ').capitalize()}: {p_phrase(null['p'])}"
            lowest = min(min(other["observed"], *other["aurocs"]) for other in shuffled.values())
            axes.set(title=title, xlabel="AUROC", xlim=(lowest - 0.03, 1.01))
        panels[0].set_ylabel("Permutations")

    note = "The probe refitted on shuffled direct labels. The line is its AUROC on the true ones."
    yield draw("nulls", "Permutation nulls", note, 2.2, paint)


def ladder(results: Results) -> Iterator[Figure]:
    every = {label: contrasts_of(evidence_of(results, name)) for name, label in SCORERS.items()}
    made = {label: own for label, own in every.items() if any(c["bits"] for c in own.values())}

    def paint(canvas: Canvas) -> None:
        panels = canvas.subplots(1, len(made), sharey=True, squeeze=False)[0]
        for axes, (label, own) in zip(panels, made.items(), strict=True):
            for row, baseline in enumerate(BASELINES):
                if bits := own[baseline]["bits"] if baseline in own else None:
                    colour, fill = (BLUE, "full") if is_gain(bits) else (ORANGE, "none")
                    axes.plot(bits["ci"], [row, row], color=colour, linewidth=2)
                    axes.plot(bits["delta"], row, "o", color=colour, fillstyle=fill)
                else:
                    axes.annotate("not tested", (0, row), (6, -3), textcoords="offset points")
            axes.axvline(0, color=INK, linewidth=0.6, linestyle=":")
            axes.set(title=label, xlabel="Gain in bits per pair", ylim=(-0.5, len(BASELINES) - 0.5))
            axes.xaxis.set_major_locator(MaxNLocator(3))
        panels[0].set_yticks(range(len(BASELINES)), [f"{b} ({r})" for b, r in BASELINES.items()])

    if made:
        note = "Each gain, with its 95% interval and its rung. A filled point is clear of zero."
        yield draw("ladder", "The gain over each baseline", note, 2.2, paint)
