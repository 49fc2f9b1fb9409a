"""Figures of single trajectories, with edges as arcs over the calls."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Arc

from edgeprobe.report.figure import BLUE, GREEN, GREY, INK, ORANGE, Figure, draw
from edgeprobe.results.estimates import tested
from edgeprobe.results.explorer import ExplorerData
from edgeprobe.results.run import Results
from edgeprobe.utils.arrays import Bools, Ints
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.text import shorten

# More calls than this do not fit in a panel; the explorer shows them all.
_MOST_CALLS = 12


class _Example(NamedTuple):
    id: str
    tools: list[str]
    # Rows of (i, j, hops), and where they lie among all pairs.
    pairs: Ints
    rows: slice


def _examples(graphs: ExplorerData) -> list[_Example]:
    examples, start = [], 0
    for trajectory in graphs["trajectories"]:
        rows = slice(start, start + len(trajectory["pairs"]))
        tools = [call["tool"] for call in trajectory["calls"]]
        examples.append(_Example(trajectory["id"], tools, np.array(trajectory["pairs"]), rows))
        start = rows.stop
    return [example for example in examples if len(example.tools) <= _MOST_CALLS]


def closure(graphs: ExplorerData) -> Iterator[Figure]:
    """Draw one graph's closure. It is chosen by its labels, never by how the probe did."""
    examples = [e for e in _examples(graphs) if (e.pairs[:, 2] > 1).any()]
    if not examples or "transitive/pooled" not in graphs["scores"]:
        return
    example = sorted(examples, key=lambda e: (e.pairs[:, 2] > 1).sum())[len(examples) // 2]
    hops = example.pairs[:, 2]
    read = np.round(graphs["scores"]["transitive/pooled"][example.rows], 3) >= 0

    def paint(canvas: Canvas) -> None:
        axes = canvas.subplots()
        _arcs(axes, example, hops == 1, BLUE, "-", "direct (oracle)")
        _arcs(axes, example, (hops > 1) & read, GREEN, "--", "transitive, read")
        _arcs(axes, example, (hops > 1) & ~read, GREY, ":", "transitive, missed")
        _arcs(axes, example, (hops < 2) & read, ORANGE, "-.", "wrongly read as transitive")
        _calls(axes, example, f"Trajectory {example.id}")
        canvas.legend(loc="outside lower center", ncols=4)

    note = (
        "The trajectory with the median number of transitive-only edges, among those of up to "
        f"{_MOST_CALLS} calls that have any. The transitive probe is cut at probability 0.5."
    )
    yield draw("closure", "A dependency graph and its closure", note, 3.2, paint)


def decoded(results: Results, graphs: ExplorerData) -> Iterator[Figure]:
    decoding, examples = tested(results.get("decoded")), _examples(graphs)
    if not (decoding and examples):
        return
    # Saved scores may be rounded to three places.
    read = np.round(graphs["scores"]["direct/pooled"], 3) >= round(
        decoding["in_sample"]["threshold"], 3
    )

    def distance(example: _Example) -> int:
        return int((read[example.rows] != (example.pairs[:, 2] == 1)).sum())

    examples.sort(key=distance)
    ranks = sorted({len(examples) * eighth // 8 for eighth in (1, 3, 5, 7)})

    def paint(canvas: Canvas) -> None:
        panels = canvas.subplots(2, 2).ravel()
        for unused in panels[len(ranks) :]:
            unused.remove()
        for place, (axes, rank) in enumerate(zip(panels, ranks, strict=False), 1):
            example = examples[rank]
            edges, is_decoded, legend = example.pairs[:, 2] == 1, read[example.rows], place == 1
            _arcs(axes, example, edges & is_decoded, BLUE, "-", "oracle, decoded" * legend)
            _arcs(axes, example, edges & ~is_decoded, GREY, ":", "oracle, missed" * legend)
            label = "decoded, not in the oracle" * legend
            _arcs(axes, example, ~edges & is_decoded, ORANGE, "--", label)
            title = f"Distance {distance(example)}: {example.id}"
            _calls(axes, example, title)
        canvas.legend(loc="outside lower center", ncols=3)

    note = (
        f"From the middle of each quarter of the trajectories of up to {_MOST_CALLS} calls, ranked "
        "by distance from the oracle. The threshold is the paper's in-sample one."
    )
    yield draw("decoded", "Decoded graphs, from good to bad", note, 5, paint)


def perturbed(results: Results) -> Iterator[Figure]:
    """Draw decoded graphs before and after a teacher-forced perturbation."""
    fixed = tested(results.get("counterfactual", {}).get("teacher_forced"))
    if not (examples := fixed["examples"] if fixed else []):
        return
    columns: dict[Literal["oracle", "clean", "perturbed"], str] = {
        "oracle": BLUE,
        "clean": GREEN,
        "perturbed": ORANGE,
    }

    def paint(canvas: Canvas) -> None:
        grid = canvas.subplots(len(examples), 3, squeeze=False)
        for panels, saved in zip(grid, examples, strict=True):
            example = _Example(saved["id"], saved["tools"], np.array(saved["pairs"]), slice(0))
            change = f"Decoded, {saved['kind']} at call {saved['call']}"
            titles = f"Oracle: {saved['id']}", "Decoded, clean", change
            for axes, (name, colour), title in zip(panels, columns.items(), titles, strict=True):
                _arcs(axes, example, np.array(saved[name]), colour, "-", "")
                _calls(axes, example, title)

    note = "Spread over the clean distance from the oracle, at held-out thresholds."
    title = "Decoded graphs before and after a perturbation"
    yield draw("perturbed", title, note, 2.1 * len(examples), paint)


def _arcs(
    axes: Axes, example: _Example, chosen: Bools, colour: str, style: str, label: str
) -> None:
    """Draw the chosen pairs. Those that are wrongly read, in orange dashes, go below the calls."""
    axes.plot([], [], color=colour, linestyle=style, label=label or None)
    angle = 180 * (colour == ORANGE and style != "-")
    for i, j in example.pairs[chosen, :2]:
        arc = Arc(((i + j) / 2, 0), j - i, j - i, angle=angle, theta2=180, color=colour)
        axes.add_patch(arc).set(linestyle=style, linewidth=1.3)


def _calls(axes: Axes, example: _Example, title: str) -> None:
    names = [shorten(displayable(tool), 20) for tool in example.tools]
    axes.plot(range(len(names)), [0] * len(names), "o", color=INK, markersize=4)
    axes.set_xticks(range(len(names)), names, rotation=35, ha="right", fontsize=8)
    below = [arc.width / 2 for arc in axes.patches if isinstance(arc, Arc) and arc.angle]
    reach = -0.3 - max(below, default=0), len(names) / 2
    axes.set(yticks=[], xlim=(-0.5, len(names) - 0.5), ylim=reach)
    axes.set_title(shorten(displayable(title), 32), fontsize=9)
    axes.spines[:].set_visible(False)
