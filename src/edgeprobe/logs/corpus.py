"""What the user named, files, folders or message lists, read into one corpus."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.checks import CALLS, MALFORMED, SINGLE_CALLS, cause
from edgeprobe.logs.collector import PAST_THE_LIMIT, Collector, InputFile
from edgeprobe.logs.lineage import with_ancestors_tasks
from edgeprobe.logs.protocol import LogFormat
from edgeprobe.logs.task_choice import GivenTasks, choose_tasks
from edgeprobe.logs.tools import tools_of_file
from edgeprobe.logs.trajectory import Edge, Trajectory, failure_of
from edgeprobe.utils.files import StrPath

# Paths, or records such as lists of messages.
Logs = StrPath | Iterable[Any]
# A path, or what such a file holds.
GivenTools = StrPath | Sequence[Mapping[str, Any]] | None
GivenEdges = StrPath | Mapping[str, Iterable[Edge | Sequence[int]]] | None
T = TypeVar("T")


@dataclass(frozen=True)
class Corpus:
    trajectories: list[Trajectory]
    files: list[InputFile] = field(default_factory=list)
    # What was odd or left out, and how often.
    notes: dict[str, int] = field(default_factory=dict)
    # The oracle to use if the user names none.
    oracle: str = "origin"
    # The file that each trajectory was read from, or None if it came from no file. For a session
    # that is kept as one file an event, it is their folder.
    paths: list[Path | None] = field(default_factory=list)
    # How many bad files and records `skip_bad` left out.
    unread: int = 0

    def __post_init__(self) -> None:
        if not self.paths:
            object.__setattr__(self, "paths", [None] * len(self.trajectories))


def read_logs(
    logs: Logs,
    tools: GivenTools = None,
    edges: GivenEdges = None,
    limit: int | None = None,
    format: str | LogFormat | None = None,
    skip_bad: bool = False,
    most_calls: int = CALLS,
    tasks: GivenTasks = None,
) -> Corpus:
    """Read logs in order. `tools` and `edges` replace each trajectory's own.

    `tasks` keeps only the tasks with these ids, ranges or patterns, and `limit` then counts those.
    """
    if hasattr(logs, "iterrows"):  # A DataFrame, which writes NaN for what a row lacks.
        frame: Any = logs
        logs = frame.astype(object).where(frame.notna(), None).to_dict("records")
    given: list[Any] = (
        [logs] if isinstance(logs, str | os.PathLike | dict | Trajectory) else list(logs)
    )
    if not given or (limit is not None and limit < 1):
        raise EdgeprobeError("Nothing to read. Give a log file, and a limit of 1 or more.")
    collector = Collector(format, limit if tasks is None else None, skip_bad, most_calls)
    if tools is not None:
        wanted = "--tools takes a JSON list of OpenAI-style function schemas"
        collector.tools = _side_file(collector, tools, "tools", tools_of_file, wanted)
    if all(isinstance(log, str | os.PathLike) for log in given):
        collector.add_paths([Path(log) for log in given])
    else:
        collector.add_objects(logs if isinstance(logs, dict) else given)
    trajectories, notes = with_ancestors_tasks(_linked(collector.trajectories)), collector.notes
    paths, ids_read = collector.paths, {trajectory.id for trajectory in trajectories}
    if tasks is not None:
        chosen = _places_of_tasks(trajectories, tasks)
        kept = chosen[:limit]
        notes["trajectories of other tasks (left out)"] += len(trajectories) - len(chosen)
        notes[PAST_THE_LIMIT] += len(chosen) - len(kept)
        trajectories, paths = [trajectories[k] for k in kept], [paths[k] for k in kept]
    if edges is not None:
        wanted = '--edges takes a JSON object such as {"id": [[0, 1], [1, 2]]}'
        by_id = _side_file(collector, edges, "edges", _edges_of_file, wanted)
        trajectories = [
            _with_edges(trajectory, by_id, _named(edges, "edges")) for trajectory in trajectories
        ]
        unused = by_id.keys() - ids_read
        notes["graphs of --edges whose id no trajectory has"] += len(unused)
    has_outputs = False
    for trajectory in trajectories:
        steps = trajectory.steps()
        notes["empty runs"] += not trajectory.messages
        notes["trajectories with no tool calls"] += bool(trajectory.messages) and not steps
        notes["calls with no answer"] += sum(step.output is None for step in steps)
        notes["rollouts that failed (read as far as they got)"] += bool(failure_of(trajectory))
        has_outputs |= any(step.output is not None for step in steps)
    # The other oracles match on outputs, so in a plan they could find nothing.
    are_plans = not has_outputs and all(t.edges is not None for t in trajectories)
    default = getattr(format, "ORACLE", Corpus.oracle)
    oracle = "provided" if edges is not None or are_plans else default
    files = sorted(collector.files.values(), key=lambda file: file.role != "log")
    return Corpus(trajectories, files, dict(+notes), oracle, paths, collector.unread)


def _places_of_tasks(trajectories: list[Trajectory], tasks: GivenTasks) -> list[int]:
    ids = [trajectory.task for trajectory in trajectories]
    chosen = set(choose_tasks(ids, tasks))
    return [place for place, task in enumerate(ids) if task in chosen]


def read_conversation(messages: list[Any], tools: list[Any]) -> Trajectory:
    """Read a conversation that may still be growing, and so may have no call yet."""
    collector = Collector(None, limit=1, skip_bad=False, most_calls=SINGLE_CALLS)
    collector.add_objects([{"messages": messages, "tools": tools}])
    return collector.trajectories[0]


def _linked(trajectories: list[Trajectory]) -> list[Trajectory]:
    """Give each subagent the number of the call that passed its prompt, or that returned its id."""
    steps = cache(lambda name: next((t.steps() for t in trajectories if t.id == name), []))

    def linked(child: Trajectory) -> Trajectory:
        if "parent" not in child.meta or "parent_call" in child.meta:
            return child
        # The harness may put its own text in front of the prompt.
        tasks = (m for m in child.messages if m.written_by in ("agent", "user"))
        prompt = next((message.content.strip() for message in tasks), "")
        if wrapped := re.fullmatch(r"<(\w+)[^<>]*>(.*)</\1>", prompt, re.DOTALL):
            prompts = {prompt, wrapped[2].strip()}  # Some harnesses put the prompt in a tag.
        else:
            prompts = {prompt}
        for number, step in enumerate(steps(child.meta["parent"])):
            arguments = step.call.arguments
            values = arguments.values() if isinstance(arguments, dict) else ()
            passed = {value.strip() for value in values if value and isinstance(value, str)}
            if prompts & passed or child.id in (step.output or ""):
                return child.model_copy(update={"meta": child.meta | {"parent_call": str(number)}})
        return child

    return [linked(trajectory) for trajectory in trajectories]


def require_calls(corpus: Corpus) -> None:
    if not any(message.calls for t in corpus.trajectories for message in t.messages):
        raise EdgeprobeError(
            "These logs hold no tool call, so there is nothing to do. If the agent wrote its calls "
            "as text, plug in a reader of your own with format= in Python."
        )


def _side_file(
    collector: Collector, given: object, role: str, parse: Callable[[list[Any]], T], wanted: str
) -> T:
    try:
        is_path = isinstance(given, str | os.PathLike)
        return parse(collector.side_values(Path(_named(given, role)), role) if is_path else [given])
    except MALFORMED as error:
        raise EdgeprobeError(f"{_named(given, role)}: {cause(error)}. {wanted}.") from error


def _named(given: object, role: str) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else f"<{role}>"


def _with_edges(trajectory: Trajectory, by_id: dict[str, Any], path: str) -> Trajectory:
    try:
        if trajectory.id not in by_id and len(trajectory.steps()) > 1:
            raise ValueError("it is not listed")
        return trajectory.with_edges(by_id.get(trajectory.id, []))
    except ValueError as error:
        raise EdgeprobeError(
            f"{path}, trajectory {trajectory.id!r}: {cause(error)}. `edgeprobe graph` shows each "
            "trajectory's id and the numbers of its calls."
        ) from error


def _edges_of_file(values: list[Any]) -> dict[str, Any]:
    """Return the edges by trajectory id, from such a mapping or from `graph --json`."""
    first = values[0]
    if len(values) == 1 and isinstance(first, dict) and not {"graphs", "edges"} & set(first):
        return first
    graphs = first if isinstance(first, list) else first.get("graphs", values)
    by_id = {str(graph["id"]): graph["edges"] for graph in graphs}
    if len(by_id) < len(graphs):
        raise ValueError("an id is listed twice")
    return by_id
