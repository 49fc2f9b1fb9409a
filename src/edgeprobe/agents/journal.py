"""A rollout file, which grows by a line for each finished task."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.trajectory import (
    FORMAT,
    ChatModel,
    Setup,
    Trajectory,
    failure_of,
    from_json_lines,
    to_json_lines,
)
from edgeprobe.store.manifest import Part
from edgeprobe.utils.files import lock_at, write_atomically
from edgeprobe.utils.output import check_replacing, file_mode, open_private
from edgeprobe.utils.progress import log

_LINE_START = f'{{"format": "{FORMAT}"'.encode()
_REMEDY = "Repeat the original command to go on with it, choose another --out file"


class Journal:
    def __init__(self, path: Path, setup: Setup) -> None:
        self.path, self._setup = path, setup
        self.done: dict[str, Trajectory] = {}
        # Each trajectory's line, so that one of an earlier version stays as it was written.
        self._lines: dict[str, bytes] = {}
        data = path.read_bytes() if path.exists() else b""
        if fault := _fault(data, setup):
            check_replacing(path, fault, _REMEDY)
            path.unlink()
            return
        if cut_off := self._take(data, path):
            os.truncate(path, len(data) - cut_off)

    def add(self, trajectory: Trajectory) -> None:
        """Append a trajectory, or put it in the place of an earlier try."""
        is_new, line = trajectory.id not in self.done, to_json_lines([trajectory])
        self.done[trajectory.id], self._lines[trajectory.id] = trajectory, line
        if not is_new:
            self._rewrite()
            return
        try:
            with open_private(self.path, "ab", file_mode(self.path)) as file:
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise _unwritable(self.path, error) from error

    def sort(self, task_ids: Sequence[str]) -> None:
        """Put the lines in the order of their tasks, whatever order they ended in."""
        if self._order(task_ids):
            self._rewrite()

    def join_parts(self, task_ids: Sequence[str]) -> None:
        """Take in what `--shard` wrote for this file, and then delete those parts."""
        if not (parts := part_files(self.path)):
            return
        with ExitStack() as locks:
            for part in parts:
                locks.enter_context(_only_writer(part))
                try:
                    data = part.read_bytes()
                except OSError as error:
                    raise EdgeprobeError(f"Cannot read {part}: {error.strerror}.") from error
                if fault := _fault(data, self._setup):
                    raise EdgeprobeError(
                        f"{part} {fault}. Repeat its command without --shard, or move it away."
                    )
                self._take(data, part)
            self._order(task_ids)
            self._rewrite()
            # A part that is left behind is only joined again.
            with suppress(OSError):
                for part in parts:
                    part.unlink()
                    _lock_file(part).unlink()
                parts[0].parent.rmdir()
        log.info("Parts joined into %s: %s", self.path, len(parts))

    def _take(self, data: bytes, source: Path) -> int:
        """Note a file's whole lines, and return the length of a last one that is cut off."""
        whole, _, rest = data.rpartition(b"\n")
        for trajectory, line in zip(from_json_lines(whole), whole.splitlines(), strict=True):
            if trajectory.id not in self.done or failure_of(self.done[trajectory.id]):
                self.done[trajectory.id], self._lines[trajectory.id] = trajectory, line + b"\n"
        if rest:
            log.warning("The last line of %s was cut off; its task is run again", source)
        return len(rest)

    def _order(self, task_ids: Sequence[str]) -> bool:
        """Sort what is held, and say whether anything moved."""
        place: dict[str | None, int] = {task: number for number, task in enumerate(task_ids)}
        before = list(self.done)
        ordered = sorted(self.done.values(), key=lambda t: place.get(t.task_id, len(place)))
        self.done = {trajectory.id: trajectory for trajectory in ordered}
        return list(self.done) != before

    def _rewrite(self) -> None:
        write_atomically(self.path, b"".join(self._lines[name] for name in self.done))


def part_file(path: Path, part: Part) -> Path:
    return _parts_folder(path) / f"{part.number}-of-{part.of}.jsonl"


def part_files(path: Path) -> list[Path]:
    return sorted(_parts_folder(path).glob("[0-9]*-of-*[0-9].jsonl"))


def _parts_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.parts")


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
    with _only_writer(path):
        try:
            journal = Journal(path, setup)
        except OSError as error:
            raise _unwritable(path, error) from error
        yield journal


@contextmanager
def _only_writer(path: Path) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(lock_at(_lock_file(path)))
        except Timeout as error:
            raise EdgeprobeError(f"Another edgeprobe is writing to {path}. Wait for it.") from error
        except OSError as error:
            raise _unwritable(path, error) from error
        yield


def _lock_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


def _unwritable(path: Path, error: OSError) -> EdgeprobeError:
    return EdgeprobeError(f"Cannot write {path}: {error.strerror}. Choose another --out file.")
