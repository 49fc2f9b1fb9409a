"""Short views of a trajectory, for the tests of who wrote what and what the agent then had."""

from edgeprobe.logs.corpus import read_logs


def read_one(log):
    """Return a log's only trajectory, and the notes on it."""
    corpus = read_logs(log)
    (trajectory,) = corpus.trajectories
    return trajectory, corpus.notes


def told(trajectory):
    """Return the author and the text of each message in the user's role."""
    return [(m.written_by, m.content) for m in trajectory.messages if m.role == "user"]


def outputs(trajectory):
    return [(step.call.name, step.output) for step in trajectory.steps()]


def context(trajectory, call):
    """Return what the agent had for a call: each message's text, or else its calls' names."""
    places = trajectory.context_of(trajectory.steps()[call].turn)
    messages = (trajectory.messages[place] for place in places)
    return [m.content or "+".join(made.name for made in m.calls) for m in messages]
