"""Each call's answer, saved as it comes, so that a stopped command goes on."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from typing_extensions import TypedDict

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.results.explained import Explanation
from edgeprobe.utils.output import make_folder, open_private


class Answer(TypedDict):
    explanation: Explanation
    notes: dict[str, int]
    # The line probes' logits that were first needed for this call.
    line_scores: dict[str, list[float]]


def call_keys(trajectory: Trajectory, settings: str) -> list[str]:
    """Name each call by a hash of what its answer depends on. No later message changes it."""
    digest = hashlib.sha256(json.dumps([settings, trajectory.tools]).encode())
    keys = []
    for message in trajectory.messages:
        digest.update(json.dumps(message.model_dump()).encode())
        keys += [f"{digest.hexdigest()[:32]}-{k}" for k in range(len(message.calls))]
    return keys


class Journal:
    """A file with one answer a line. It quotes the log, so only its owner can read it."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.answers: dict[str, Answer] = {}
        for line in path.read_bytes().splitlines() if path and path.is_file() else ():
            # A kill may have cut a line short.
            with suppress(ValueError):
                key, answer = json.loads(line)
                self.answers[key] = answer

    def add(self, key: str, answer: Answer) -> None:
        if not self._path:
            return
        try:
            make_folder(self._path.parent)
            with open_private(self._path, "ab", 0o600) as file:
                # The line break comes first, so that it ends any line that was cut.
                file.write(b"\n" + json.dumps([key, answer]).encode())
        except OSError as error:
            raise EdgeprobeError(
                f"Cannot write {self._path}: {error.strerror}. Free some space, or choose another "
                "folder with --out."
            ) from error
