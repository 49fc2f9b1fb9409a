"""How far two oracles agree."""

from collections.abc import Set

from typing_extensions import TypedDict

from edgeprobe.graphs.pairs import Graphs


class Agreement(TypedDict):
    """`oracle` scored against `reference`. A ratio over no edges is None."""

    oracle: str
    reference: str
    precision: float | None
    recall: float | None
    f1: float | None


def agreement(oracle: str, marked: Set[object], reference: str, expected: Set[object]) -> Agreement:
    shared = len(marked & expected)
    return Agreement(
        oracle=oracle,
        reference=reference,
        precision=shared / len(marked) if marked else None,
        recall=shared / len(expected) if expected else None,
        f1=2 * shared / (len(marked) + len(expected)) if marked or expected else None,
    )


def edge_keys(graphs: Graphs) -> set[tuple[int, int, int]]:
    return {(k, edge.source, edge.target) for k, edges in enumerate(graphs) for edge in edges}
