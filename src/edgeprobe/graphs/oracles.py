"""The rules that say which call's output fed which call's arguments (docs/research/method.md)."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Protocol

from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.origin import origin_edges
from edgeprobe.graphs.values import SHORTEST_MATCH, Leaf, leaves, normalise
from edgeprobe.logs.checks import cause
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.trajectory import Edge, Evidence, Step, Trajectory
from edgeprobe.utils.text import name_of

STRING_ORACLES = ("value", "origin", "substring", "typed")
ORACLES = (*STRING_ORACLES, "provided")
# It needs the model, so a run finds its edges (attribution/causal.py).
CAUSAL = "causal"
ID_KEYS = ("id", "*_id", "*_ids")

# Given a source's output, a rule returns the search for a target's evidence in it.
Search = Callable[[int], Iterator[Evidence]]
Rule = Callable[[str], Search]


class Oracle(Protocol):
    """A definition of an edge: a function from a trajectory to its edges.

    Each edge is an `Edge` or a `(source, target)` pair of call numbers, with source < target.
    """

    def __call__(self, trajectory: Trajectory, /) -> Iterable[Edge | tuple[int, int]]: ...


class NeedsModel(EdgeprobeError):
    """An oracle's edges cannot be found from the log alone."""


def find_edges(
    trajectory: Trajectory, oracle: str | Oracle = "origin", id_keys: Sequence[str] = ID_KEYS
) -> list[Edge]:
    """Return the direct edges, ordered by source and then target."""
    built_in: dict[str, Oracle] = {
        "value": partial(_matches, _value_rule),
        "origin": origin_edges,
        # The paper's rule does not ask whether the output existed yet.
        "substring": partial(_matches, _substring_rule, any_time=True),
        "typed": partial(_matches, partial(_typed_rule, id_keys=id_keys)),
        "provided": _provided,
    }
    if oracle == CAUSAL:
        raise NeedsModel(
            "The causal oracle needs the model's weights. Give it to `edgeprobe run` or `analyze`."
        )
    if isinstance(oracle, str) and oracle not in ORACLES:
        names = ", ".join((*ORACLES, CAUSAL))
        raise EdgeprobeError(f"There is no oracle {oracle!r}. Choose one of {names}.")
    returned = (built_in[oracle] if isinstance(oracle, str) else oracle)(trajectory)
    given = list(returned) if isinstance(returned, Iterable) else [returned]
    try:
        edges = trajectory.with_edges(given).edges or ()
    except ValueError as error:
        raise EdgeprobeError(
            f"The oracle {name_of(oracle)}, at {trajectory.where()}: {cause(error)}."
        ) from error
    return sorted(edges, key=lambda edge: (edge.source, edge.target))


def _provided(trajectory: Trajectory) -> Iterable[Edge]:
    if trajectory.edges is None and len(trajectory.steps()) > 1:
        raise EdgeprobeError(
            f'{trajectory.where()} provides no "edges". Choose another oracle, such as origin.'
        )
    return trajectory.edges or ()


def _matches(
    make_rule: Callable[[Sequence[Step]], Rule], trajectory: Trajectory, any_time: bool = False
) -> Iterator[Edge]:
    rule = make_rule(steps := trajectory.steps())
    for i, source in enumerate(steps[:-1]):
        if source.output is not None:
            search = rule(source.output)
            for j in range(i + 1, len(steps)):
                is_in_time = any_time or source.answered_before(steps[j])
                if is_in_time and (evidence := tuple(search(j))):
                    yield Edge(source=i, target=j, evidence=evidence)


def _value_rule(steps: Sequence[Step]) -> Rule:
    arguments = [
        [leaf for leaf in leaves(step.call.arguments) if len(leaf.text) >= SHORTEST_MATCH]
        for step in steps
    ]

    def rule(output: str) -> Search:
        text = normalise(output)
        decoded = list(leaves(parse_embedded(output)))
        # No normalised value holds a line break, so none can match across two leaves.
        everything = "\n".join([text, *(leaf.text for leaf in decoded)])
        exact = {leaf.text: leaf.place for leaf in reversed(decoded)}

        def locate(value: str) -> str:
            within = (leaf.place for leaf in decoded if value in leaf.text)
            return exact.get(value) or next(within, f"character {text.find(value)}")

        return lambda j: (
            Evidence(value=leaf.text, in_output=locate(leaf.text), in_arguments=leaf.place)
            for leaf in arguments[j]
            if leaf.text in everything
        )

    return rule


def _substring_rule(steps: Sequence[Step]) -> Rule:
    texts = [normalise(json.dumps(step.call.arguments)) for step in steps]
    grams = [_grams(text) for text in texts]

    def rule(output: str) -> Search:
        text = normalise(output)
        in_output = _grams(text)

        def search(j: int) -> Iterator[Evidence]:
            """The longest hit stands for them all."""
            start, length = 0, 0
            for position in sorted(grams[j][g] for g in grams[j].keys() & in_output.keys()):
                while position + length < len(texts[j]) and (
                    texts[j][position : position + length + 1] in text
                ):
                    start, length = position, length + 1
            if length:
                hit = texts[j][start : start + length]
                yield Evidence(
                    value=hit,
                    in_output=f"character {text.find(hit)}",
                    in_arguments=f"character {start}",
                )

        return search

    return rule


def _grams(text: str) -> dict[str, int]:
    """Map each substring of the shortest matching length to its first position."""
    starts = reversed(range(len(text) - SHORTEST_MATCH + 1))
    return {text[start : start + SHORTEST_MATCH]: start for start in starts}


def _typed_rule(steps: Sequence[Step], id_keys: Sequence[str]) -> Rule:
    def ids(value: object) -> list[Leaf]:
        return [
            leaf
            for leaf in leaves(value)
            if any(fnmatchcase(leaf.key, pattern) for pattern in id_keys)
        ]

    arguments = [ids(step.call.arguments) for step in steps]

    def rule(output: str) -> Search:
        parsed = parse_embedded(output)
        if isinstance(parsed, dict | list):
            places = {leaf.text: leaf.place for leaf in reversed(ids(parsed))}
        else:
            # A harness that encodes every result as JSON puts quotes round a bare id.
            places = {normalise(parsed if isinstance(parsed, str) else output): "$"}
        return lambda j: (
            Evidence(value=leaf.text, in_output=places[leaf.text], in_arguments=leaf.place)
            for leaf in arguments[j]
            if leaf.text in places
        )

    return rule
