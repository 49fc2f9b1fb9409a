"""Telling whether logs are those that some results were made from, even if they have grown.

It goes by what they hold. A file may be renamed, and another log may take its name.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.utils.files import sha256

# An id that no other session has, such as a UUID.
_UNIQUE_ID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}|(?=[A-Za-z]*\d)[A-Za-z0-9]{24}")


class Identity(NamedTuple):
    # What is saved with results: for each trajectory or run, the marks by which it is known again.
    marks: list[list[str]]
    # Every mark that these inputs have, or had at an earlier length.
    known: set[str]

    def covers(self, marks: Iterable[Sequence[str]]) -> bool:
        """Say whether all that some saved results were made from is among these inputs."""
        return all(not self.known.isdisjoint(own) for own in marks)


def identify(trajectories: Iterable[Trajectory]) -> Identity:
    identity = Identity([], set())
    for trajectory in trajectories:
        beginnings = list(_beginnings(trajectory))
        marks = [beginnings[-1]]
        # A session that goes on may undo turns, and then no longer starts as it did.
        if _UNIQUE_ID.search(trajectory.id):
            calls = [step.call.model_dump() for step in trajectory.steps()[:1]]
            before, after = (sha256(json.dumps([trajectory.id, c]).encode()) for c in ([], calls))
            marks.append(after)
            identity.known.add(before)
        identity.marks.append(marks)
        identity.known.update(beginnings, marks)
    return identity


def _beginnings(trajectory: Trajectory) -> Iterator[str]:
    """Yield a hash of the conversation so far: at its start, and after each text and call."""
    digest = hashlib.sha256()
    yield digest.hexdigest()
    for message in trajectory.messages:
        texts = [message.content] if message.content else []
        for event in (*texts, *(call.model_dump() for call in message.calls)):
            digest.update(json.dumps([message.role, event]).encode())
            yield digest.hexdigest()
