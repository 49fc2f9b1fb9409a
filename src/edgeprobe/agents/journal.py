"""A rollout file, which grows by a line for each finished task."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.trajectory import (
    FORMAT,
    ChatModel,
    Setup,
    Trajectory,
    from_json_lines,
    to_json_lines,
)
from edgeprobe.utils.files import lock_at
from edgeprobe.utils.output import check_replacing, file_mode, open_private
from edgeprobe.utils.progress import log

_LINE_START = f'{{"format": "{FORMAT}"'.encode()
_REMEDY = "Repeat the original command to go on with it, choose another --out file"


class Journal:
    def __init__(self, path: Path, setup: Setup) -> None:
        self._path = path
        self.done: dict[str, Trajectory] = {}
        data = path.read_bytes() if path.exists() else b""
        whole, _, rest = data.rpartition(b"\n")
        if fault := _fault(data, setup):
            check_replacing(path, fault, _REMEDY)
            path.unlink()
            return
        self.done = {t.id: t for t in from_json_lines(whole)}
        if rest:
            log.warning("The last line of %s was cut off; its task is run again", path)
            os.truncate(path, len(data) - len(rest))

    def add(self, trajectory: Trajectory) -> None:
        try:
            with open_private(self._path, "ab", file_mode(self._path)) as file:
                file.write(to_json_lines([trajectory]))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise _unwritable(self._path, error) from error
        self.done[trajectory.id] = trajectory


def check_journal(path: Path) -> None:
    """Refuse a file that holds something else than a rollout, before any model is sought."""
    try:
        if path.exists() and (fault := _fault(path.read_bytes(), None)):
            check_replacing(path, fault, "Choose another --out file")
    except OSError as error:
        raise _unwritable(path, error) from error


def _fault(data: bytes, setup: Setup | None) -> str | None:
    """Say why a rollout with this setup cannot go on from a file's data, if it cannot."""
    whole, _, rest = data.rpartition(b"\n")
    if not _LINE_START.startswith(rest[: len(_LINE_START)]):
        return "is no rollout file"
    # A last line that lacks only its line break is no cut-off one, and is checked like the rest.
    with suppress(ValueError):
        json.loads(rest)
        whole = data
    try:
        rollouts = [trajectory.rollout for trajectory in from_json_lines(whole)]
    except (ValueError, TypeError):
        return "is no rollout file"
    for rollout in rollouts:
        if not rollout:
            return "is no rollout file"
        for name, value in setup or ():
            if getattr(rollout.setup, name) != value:
                return f"holds a rollout with a different {name.replace('_sha256', ' file')}"
    return None


def recorded_agent(path: Path) -> ChatModel | None:
    """Return the agent of a rollout file's first task, if there is one."""
    with suppress(OSError, ValueError, TypeError, IndexError), path.open("rb") as file:
        rollout = from_json_lines(file.readline())[0].rollout
        return rollout.setup.agent if rollout else None
    return None


@contextmanager
def open_journal(path: Path, setup: Setup) -> Iterator[Journal]:
    """Open a rollout file as its only writer."""
    with ExitStack() as held:
        try:
            held.enter_context(lock_at(path.parent / f".{path.name}.lock"))
            journal = Journal(path, setup)
        except Timeout as error:
            raise EdgeprobeError(f"Another edgeprobe is writing to {path}. Wait for it.") from error
        except OSError as error:
            raise _unwritable(path, error) from error
        yield journal


def _unwritable(path: Path, error: OSError) -> EdgeprobeError:
    return EdgeprobeError(f"Cannot write {path}: {error.strerror}. Choose another --out file.")
