"""Ways to look at who said what in a trajectory, and at what its agent had in context."""

import json

from edgeprobe.graphs.oracles import find_edges
from edgeprobe.logs.corpus import read_logs


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_one(records):
    (trajectory,) = read_logs(records).trajectories
    return trajectory


def user_turns(trajectory):
    return [(m.written_by, m.content) for m in trajectory.messages if m.role == "user"]


def last_context(trajectory):
    """Return what the last call's context held: each message's text, or its calls' names."""
    messages = (trajectory.messages[k] for k in trajectory.context_of(trajectory.steps()[-1].turn))
    return [m.content or " ".join(call.name for call in m.calls) for m in messages]


def origins(trajectory):
    return [(edge.source, edge.target) for edge in find_edges(trajectory, "origin")]
