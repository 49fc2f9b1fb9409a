"""What `decode` returns and saves (docs/decoding.md)."""

from typing import Any

from typing_extensions import TypedDict


class DecodedGraph(TypedDict):
    id: str
    # Whether the probe was fitted on any of its calls. None if the probe does not say.
    trained_on: bool | None
    tools: list[str]
    edges: list[list[int]]
    # Each as i, j and the probability that i feeds j.
    probabilities: list[list[Any]]


class Decoded(TypedDict):
    model: str
    threshold: float
    trajectories: int
    # How many of them the probe was fitted on, or None.
    trained_on: int | None
    notes: dict[str, int]
    graphs: list[DecodedGraph]


def training_note(decoded: Decoded) -> str:
    """Say whether these scores are of the probe's own training data."""
    if (seen := decoded["trained_on"]) is None:
        return (
            "It is unknown whether the probe was trained on these trajectories, as its file does "
            "not list them. If it was, they look better than new logs would."
        )
    if not seen:
        return "The probe was trained on none of these trajectories."
    return (
        f"The probe was trained on {seen:,} of these {decoded['trajectories']:,} trajectories, so "
        "their graphs look better than those of new logs would."
    )
