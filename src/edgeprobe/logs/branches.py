"""Following the live branch of a log whose records form a tree, as undoing a turn makes them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

Node = TypeVar("Node")


class Link(NamedTuple):
    """A record's own id, its parent's, and whether it starts a tree afresh."""

    id: Any
    parent: Any
    is_root: bool


def parent_places(links: Iterable[Link]) -> dict[int, int | None]:
    """Return the place of each record's parent. With no known parent, it follows the one before."""
    parents: dict[int, int | None] = {}
    places: dict[Any, int] = {}
    for place, link in enumerate(links):
        parents[place] = None if link.is_root or place == 0 else places.get(link.parent, place - 1)
        if link.id is not None:
            places[link.id] = place
    return parents


def path_to(leaf: Node | None, parents: Mapping[Node, Node | None]) -> list[Node]:
    """Return the records from the root down to `leaf`. The links must form no circle."""
    path = []
    while leaf is not None:
        path.append(leaf)
        leaf = parents[leaf]
    return path[::-1]
