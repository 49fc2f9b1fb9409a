"""A rollout file, which grows by a line for each finished task."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.trajectory import (
    FORMAT,
    ChatModel,
    Setup,
    Trajectory,
    from_json_lines,
    to_json_lines,
)
from edgeprobe.utils.progress import log

_LINE_START = f'{{"format": "{FORMAT}"'.encode()


class Journal:
    def __init__(self, path: Path, setup: Setup) -> None:
        self._path = path
        data = path.read_bytes() if path.exists() else b""
        whole, _, rest = data.rpartition(b"\n")
        try:
            if not _LINE_START.startswith(rest[: len(_LINE_START)]):
                raise ValueError
            self.done = {t.id: t for t in from_json_lines(whole)}
        except (ValueError, TypeError) as error:
            raise self._refusal("is no rollout file") from error
        for trajectory in self.done.values():
            if not trajectory.rollout:
                raise self._refusal("is no rollout file")
            for name, value in setup:
                if getattr(trajectory.rollout.setup, name) != value:
                    what = name.replace("_sha256", " file")
                    raise self._refusal(f"holds a rollout with a different {what}")
        if rest:
            log.warning("The last line of %s was cut off; its task is run again", path)
            os.truncate(path, len(data) - len(rest))

    def add(self, trajectory: Trajectory) -> None:
        try:
            with self._path.open("ab") as file:
                file.write(to_json_lines([trajectory]))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise _unwritable(self._path, error) from error
        self.done[trajectory.id] = trajectory

    def _refusal(self, fault: str) -> EdgeprobeError:
        return EdgeprobeError(
            f"{self._path} {fault}. It is unchanged. Repeat the original command to go on with "
            "it, or choose another --out file."
        )


def recorded_agent(path: Path) -> ChatModel | None:
    """Return the agent of a rollout file's first task, if there is one."""
    with suppress(OSError, ValueError, TypeError, IndexError), path.open("rb") as file:
        rollout = from_json_lines(file.readline())[0].rollout
        return rollout.setup.agent if rollout else None
    return None


@contextmanager
def open_journal(path: Path, setup: Setup) -> Iterator[Journal]:
    """Open a rollout file as its only writer."""
    lock = FileLock(path.parent / f".{path.name}.lock", timeout=0)
    try:
        try:
            lock.acquire()
            journal = Journal(path, setup)
        except Timeout as error:
            raise EdgeprobeError(f"Another edgeprobe is writing to {path}. Wait for it.") from error
        except OSError as error:
            raise _unwritable(path, error) from error
        yield journal
    finally:
        lock.release()


def _unwritable(path: Path, error: OSError) -> EdgeprobeError:
    return EdgeprobeError(f"Cannot write {path}: {error.strerror}. Choose another --out file.")
