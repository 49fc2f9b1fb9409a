"""Writing a coding agent's log, and reading back who said what."""

import json

from edgeprobe.logs.corpus import read_logs
from edgeprobe.logs.trajectory import to_json_lines


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def write_lines(path, entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return path


def read(folder, entries):
    """Read a log, and check that the agent's marks do not confuse the reading of its conversion."""
    corpus = read_logs(write_lines(folder / "log.jsonl", entries))
    (folder / "converted.jsonl").write_bytes(to_json_lines(corpus.trajectories))
    assert read_logs(folder / "converted.jsonl").trajectories == corpus.trajectories
    return corpus


def prompts(trajectory):
    return [(m.written_by, m.content) for m in trajectory.messages if m.role == "user"]


def steps(trajectory):
    return [(step.call.name, step.call.arguments, step.output) for step in trajectory.steps()]


def last_context(trajectory):
    """Return the texts that the agent had at the end."""
    places = trajectory.context_of(len(trajectory.messages))
    return [words for place in places if (words := trajectory.messages[place].content)]
