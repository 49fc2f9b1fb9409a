"""Decoded graphs as a table, as Mermaid and DOT, and as a page with the explorer."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.special import logit

from edgeprobe.graphs.oracles import find_edges
from edgeprobe.graphs.structure import hop_counts
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.report.explorer import scored_explorer
from edgeprobe.report.table import Cell, Number, Row, Table, counts_table
from edgeprobe.results.decoded import Decoded, DecodedGraph, training_note
from edgeprobe.results.explorer import ExplorerData, trajectory_view
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.numbers import counted

_LEAST_CHANCE = 1e-15
_WHERE = {
    False: "the new trajectories",
    True: "the trajectories that it was trained on",
    None: "these trajectories",
}


def _edges(graph: DecodedGraph) -> Iterator[tuple[int, int, float]]:
    kept = set(map(tuple, graph["edges"]))
    return ((i, j, chance) for i, j, chance in graph["probabilities"] if (i, j) in kept)


def _name(graph: DecodedGraph) -> str:
    return graph["id"] + " (trained on)" * bool(graph["trained_on"])


def edges_table(decoded: Decoded) -> Table:
    rows: list[Row] = []
    for graph in decoded["graphs"]:
        calls = [f"{number} {tool}" for number, tool in enumerate(graph["tools"])]
        edges: list[tuple[Cell, ...]] = [
            (calls[i], calls[j], Number(p)) for i, j, p in _edges(graph)
        ]
        rows += [
            {"Trajectory": _name(graph), "Source": source, "Target": target, "Probability": chance}
            for source, target, chance in edges or [("(no edge)", None, None)]
        ]
    note = f"Pairs with a probability of {decoded['threshold']:.3f} or more. "
    note += training_note(decoded)
    return Table("edges", "Decoded edges", rows, note)


def mermaid(decoded: Decoded) -> Iterator[str]:
    def quoted(text: str) -> str:
        return (
            '"' + re.sub(r"[^\w ./-]", lambda match: f"#{ord(match[0])};", displayable(text)) + ' "'
        )

    yield "flowchart LR"
    for n, graph in enumerate(decoded["graphs"]):
        yield f"  subgraph t{n}[{quoted(graph['id'])}]"
        yield from (f"    t{n}c{k}[{quoted(f'{k} {t}')}]" for k, t in enumerate(graph["tools"]))
        yield from (f"    t{n}c{i} -->|{p:.2f}| t{n}c{j}" for i, j, p in _edges(graph))
        yield "  end"


def dot(decoded: Decoded) -> Iterator[str]:
    def label(text: str) -> str:
        escaped = re.sub(r'["\\]', r"\\\g<0>", displayable(text)).replace("&", "&amp;")
        return f'label="{escaped}"'

    yield from ("digraph decoded {", "  rankdir=LR")
    for n, graph in enumerate(decoded["graphs"]):
        yield from (f"  subgraph cluster_{n} {{", f"    {label(graph['id'])}")
        yield from (f"    t{n}c{k} [{label(f'{k} {t}')}]" for k, t in enumerate(graph["tools"]))
        yield from (f"    t{n}c{i} -> t{n}c{j} [{label(f'{p:.2f}')}]" for i, j, p in _edges(graph))
        yield "  }"
    yield "}"


def write_decoded(
    folder: Path, decoded: Decoded, trajectories: Sequence[Trajectory], oracle: str
) -> Path:
    from edgeprobe.report.page import write_page

    shown, chances = [], []
    # By `trained_on`: how many pairs are (decoded, the oracle's).
    tallies = defaultdict[bool | None, Counter[tuple[bool, bool]]](Counter)
    for trajectory, graph in zip(trajectories, decoded["graphs"], strict=True):
        if pairs := graph["probabilities"]:
            edges = find_edges(trajectory, oracle)
            hops = hop_counts(len(graph["tools"]), edges)
            named = trajectory.model_copy(update={"id": _name(graph)})
            shown.append(
                trajectory_view(named, edges, [[i, j, int(hops[i, j])] for i, j, _ in pairs])
            )
            tallies[graph["trained_on"]].update(
                (chance >= decoded["threshold"], bool(hops[i, j] == 1)) for i, j, chance in pairs
            )
            chances += [chance for *_, chance in pairs]
    every = [decoded["threshold"], *chances]
    cut, *logits = logit(np.clip(every, _LEAST_CHANCE, 1 - _LEAST_CHANCE)).tolist()
    graphs = ExplorerData(
        analysis="",
        trajectories=shown,
        scores={"direct/attention": logits},
        thresholds={"direct/attention": [cut] * len(shown)},
    )
    skipped = counts_table("skipped", "Skipped or left out", decoded["notes"].items())
    sections = {"Edges": [edges_table(decoded)], "Skipped": [skipped]}
    scope = counted(len(trajectories), "trajectory", "trajectories")
    lead = [f"A saved probe on {scope}, beside the {oracle} oracle.", training_note(decoded)]
    lead += [_agreement(tallies[key], where) for key, where in _WHERE.items() if key in tallies]
    explorer = scored_explorer(graphs, "attention") if shown else None
    return write_page(folder, sections, decoded["model"], lead, explorer=explorer)


def _agreement(tally: Counter[tuple[bool, bool]], where: str) -> str:
    hits, edges = tally[True, True], counted(tally[True, True] + tally[False, True], "edge")
    return (
        f"In {where}, it finds {hits:,} of the oracle's {edges}, and {tally[True, False]:,} that "
        "the oracle lacks."
    )
