"""The `origin` oracle: a call depends on the output in which one of its values first appeared."""

import re
from collections.abc import Iterator
from itertools import chain

from edgeprobe.graphs.history import History, NextCall
from edgeprobe.graphs.methods import links_to_outputs
from edgeprobe.graphs.places import Link
from edgeprobe.graphs.value_index import INSIDE_TOKEN, find_value
from edgeprobe.graphs.values import leaves, readings, values_within
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.trajectory import Edge, Evidence, Trajectory


def origins(history: History, call: NextCall) -> Iterator[Link]:
    """Link each of a call's values to the first message or argument that held it."""
    for value in values_within(call.call.arguments):
        for text in history.values.holders(value.text):
            # The oracle is defined without the agent's prose and the tools' descriptions.
            if text.is_argument or not (text.is_own or text.kind == "tool"):
                yield Link(text.place(), 1.0, value.place, value.text)
                break


def origin_edges(trajectory: Trajectory) -> Iterator[Edge]:
    for (source, target), links in links_to_outputs(trajectory, origins).items():
        yield Edge(source=source, target=target, evidence=_evidence(links))


def _evidence(links: list[Link]) -> tuple[Evidence, ...]:
    """Locate each value in their one output: by its JSON path, or by the line where it starts."""
    output = links[0].place.source.content
    decoded = list(leaves(parse_embedded(output)))

    def locate(value: str) -> str:
        within = (leaf for leaf in decoded if find_value(leaf.text, value) >= 0)
        if leaf := min(within, key=lambda leaf: leaf.text != value, default=None):
            return leaf.place
        return f"line {line_of(output, value) or 1}"

    return tuple(
        Evidence(value=link.value, in_output=locate(link.value), in_arguments=link.argument)
        for link in links
        if link.value and link.argument
    )


def line_of(output: str, value: str) -> int | None:
    """Return the line, from 1, on which a value starts: in the output, or in its JSON's string."""
    pattern = re.compile(r"\s+".join(map(re.escape, value.split())))
    strings = (leaf.text for leaf in leaves(parse_embedded(output), as_written=True))
    within_token = None
    for raw in chain((text for text in strings if "\n" in text), [output]):
        for text in readings(raw):
            for match in pattern.finditer(text):
                line = text.count("\n", 0, match.start()) + 1
                if not any(INSIDE_TOKEN.match(text, end) for end in match.span()):
                    return line
                within_token = within_token or line
    return within_token
