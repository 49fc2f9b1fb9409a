"""TaskBench, in its 2023 and 2024 forms: a plan with no outputs, whose links are the edges."""

import heapq
import json
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from edgeprobe.logs.checks import check_calls
from edgeprobe.logs.json_text import decoded
from edgeprobe.logs.protocol import Fit, LogFile, as_meta, has_keys, layout_if
from edgeprobe.logs.tools import tools_of_file
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = '"task_nodes" or "tool_nodes"'

_REFERENCE = re.compile(r"<node-(\d{1,9})>")

Links = set[tuple[int, int]]


def fit(record: Any) -> Fit:
    return layout_if(has_keys(record, "task_nodes") or has_keys(record, "tool_nodes"))


def read(record: Any, file: LogFile) -> dict[str, Any]:
    form = "task" if "task_nodes" in record else "tool"
    nodes = decoded(record[f"{form}_nodes"])
    nodes = [nodes] if isinstance(nodes, dict) else nodes
    check_calls(len(nodes))
    arguments = [json.dumps(_arguments(node.get("arguments") or [])) for node in nodes]
    references = {(int(i), j) for j, text in enumerate(arguments) for i in _REFERENCE.findall(text)}
    names = [node["task"] for node in nodes]
    links = set(_links(decoded(record[f"{form}_links"]) or [], names, references))
    order = _stable_order(len(nodes), links)
    place = {node: number for number, node in enumerate(order)}
    file.notes["plans put in topological order"] += order != sorted(order)
    file.notes["plans whose <node-j> references and links disagree (the links count)"] += bool(
        references and references != links
    )

    def renumber(reference: re.Match[str]) -> str:
        return f"<node-{place.get(int(reference[1]), reference[1])}>"

    transcript = Transcript(file.notes)
    transcript.say("user", record["user_request" if "user_request" in record else "instruction"])
    for node in order:
        transcript.call(names[node], _REFERENCE.sub(renumber, arguments[node]))
    described = [] if file.tools else file.values_of(file.path.with_name("tool_desc.json"))
    return {
        "id": record.get("id"),
        "task_id": record.get("id"),
        "messages": transcript.messages(),
        "tools": tools_of_file(described),
        "edges": [
            {"source": i, "target": j} for i, j in sorted((place[a], place[b]) for a, b in links)
        ],
        "meta": as_meta(type=record.get("type")),
    }


def _arguments(raw: Any) -> Any:
    if isinstance(raw, dict):
        return raw
    if isinstance(raw, list) and all(has_keys(argument, "name", "value") for argument in raw):
        named = {str(argument["name"]): argument["value"] for argument in raw}
        if len(named) == len(raw):
            return named
    return {"inputs": raw}


def _links(links: list[Any], names: list[str], references: Links) -> Iterator[tuple[int, int]]:
    """Yield links as node numbers. Where a tool is used twice, the references decide."""
    for link in links:
        ends = [
            [n for n, name in enumerate(names) if name == link[e]] for e in ("source", "target")
        ]
        pairs = {(i, j) for i in ends[0] for j in ends[1]}
        pairs = pairs & references if len(pairs) > 1 else pairs
        if not pairs:
            fault = "fits several nodes" if all(ends) else "names a tool that is no node"
            raise ValueError(f"the link {link['source']!r} → {link['target']!r} {fault}")
        yield from pairs


def _stable_order(count: int, links: Links) -> list[int]:
    """Sort topologically. Of the nodes that are ready, the one listed first goes next."""
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(count), ()))
    for source, target in links:
        sorter.add(target, source)
    try:
        sorter.prepare()
    except CycleError as error:
        raise ValueError("its links form a cycle") from error
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for node in sorter.get_ready():
            heapq.heappush(ready, node)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order
