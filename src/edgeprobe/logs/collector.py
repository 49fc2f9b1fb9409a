"""Reads file after file into trajectories, and refuses or counts each bad record."""

import json
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from edgeprobe.errors import EdgeprobeError, UnsupportedRecord
from edgeprobe.logs import formats, log_files
from edgeprobe.logs.checks import CALLS, MALFORMED, cause, check_calls, outline
from edgeprobe.logs.json_text import Broken
from edgeprobe.logs.padding import drop_padding
from edgeprobe.logs.protocol import LogFile, LogFormat
from edgeprobe.logs.records import FileRecord, is_event_log, is_one_conversation, records_in
from edgeprobe.logs.source_schemas import is_schema_file
from edgeprobe.logs.tools import Schemas
from edgeprobe.logs.trajectory import Trajectory, as_record
from edgeprobe.utils.files import sha256
from edgeprobe.utils.progress import log
from edgeprobe.utils.records import Record
from edgeprobe.utils.text import name_of

PAST_THE_LIMIT = "trajectories past the limit (left out)"
_MOST_SHOWN = 10
_IN_MEMORY = Path("<logs>")
_OR_SKIP = " Mend that record, or go on without it with --skip-bad."


class InputFile(Record):
    name: str
    sha256: str
    # "beside" is a file that a log draws on, such as TaskBench's tool descriptions.
    role: Literal["log", "tools", "edges", "beside"] = "log"
    # The format that the user named, if any.
    format: str | None = None


class Collector:
    def __init__(
        self,
        format: str | LogFormat | None,
        limit: int | None,
        skip_bad: bool,
        most_calls: int = CALLS,
    ) -> None:
        self._most_calls = most_calls
        self.trajectories: list[Trajectory] = []
        # The file or folder of each trajectory, or None if it was given as an object.
        self.paths: list[Path | None] = []
        # How many bad files and records were left out.
        self.unread = 0
        self.files: dict[Path, InputFile] = {}
        self.notes: Counter[str] = Counter()
        self.tools: Schemas | None = None
        self._limit, self._skip_bad = limit, skip_bad
        self._format = None if format is None else name_of(format, formats.NAMES)
        self._formats = {name: formats.named(name) for name in formats.NAMES}
        if isinstance(format, str):
            formats.named(format)
        elif format is not None:
            self._formats = {str(self._format): format}
        # The logs still to read, each with whether it was merely found in a folder.
        self._queue: deque[tuple[Path, bool]] = deque()
        self._queued: set[Path] = set()
        self._side_values: dict[Path, list[Any]] = {}
        # For a folder that keeps a session as one file an event: those files, in order.
        self._event_files: dict[Path, list[Path]] = {}
        self._first_fault = ""

    def add_paths(self, paths: list[Path]) -> None:
        for path in paths:
            if not path.is_dir():
                log_files.check_readable(path)
                self.notes["files named twice (read once)"] += not self._enqueue(path)
                continue
            for file in self._without_event_files(list(log_files.files_under(path))):
                if log_files.has_log_suffix(file):
                    self._enqueue(file, in_folder=True)
                else:
                    self._count("files in folders that are no logs (left out)", str(file))
        while self._queue:
            path, in_folder = self._queue.popleft()
            if in_folder and is_schema_file(path):
                continue
            with self._guard("bad files (left out)"):
                files = self._event_files.get(path, [path])
                self._add_file(path, [self._bytes(file, "log") for file in files], in_folder)
        self._check_any(", ".join(map(str, paths)))

    def add_objects(self, records: list[Any] | dict[str, Any]) -> None:
        """Read what a file could hold."""
        if isinstance(records, list):
            records = [as_record(r) if isinstance(r, Trajectory) else r for r in records]
        try:
            data = json.dumps(records, default=_as_json)
        except MALFORMED as error:
            raise EdgeprobeError(
                "The logs are neither all paths nor all JSON values. Give one kind."
            ) from error
        self._add_file(_IN_MEMORY, [data.encode()], in_folder=False)
        self._check_any(str(_IN_MEMORY))

    def side_values(self, path: Path, role: str) -> list[Any]:
        """Return the values of a file that holds no trajectories itself."""
        values = log_files.unbroken(path, log_files.file_values(path, self._bytes(path, role)))
        if not values:
            raise log_files.empty_file(path)
        return values

    def _bytes(self, path: Path, role: str) -> bytes:
        data = log_files.read_bytes(path)
        entry = InputFile.model_validate(
            {"name": path.name, "sha256": sha256(data), "role": role, "format": self._format}
        )
        self.files.setdefault(path.resolve(), entry)
        return data

    def _enqueue(self, path: Path, in_folder: bool = False) -> bool:
        is_new = path.resolve() not in self._queued
        if is_new:
            self._queued.add(path.resolve())
            self._queue.append((path, in_folder))
        return is_new

    def _check_any(self, names: str) -> None:
        if self.trajectories:
            return
        if self._first_fault:
            raise EdgeprobeError(f"No record could be read. {self._first_fault}")
        raise EdgeprobeError(f"{names} is empty of trajectories. Check that the run wrote any.")

    def _without_event_files(self, paths: list[Path]) -> Iterator[Path]:
        """Queue each folder that holds a session as a file an event, and yield other files."""
        for folder, siblings in groupby(paths, lambda path: path.parent):
            files = list(siblings)
            numbered = sorted((n, p) for p in files if (n := log_files.event_number(p)) is not None)
            events = [path for _, path in numbered]
            first = (log_files.file_values(p, log_files.read_bytes(p)) for p in events[:5])
            if events and is_event_log([value for values in first for _, value in values]):
                self._event_files[folder] = events
                self._enqueue(folder, in_folder=True)
                files = sorted(set(files) - set(events))
            yield from files

    def _add_file(self, path: Path, parts: list[bytes], in_folder: bool) -> None:
        lines, broken = [], 0
        for line, value in self._written_values(path, parts, in_folder):
            if not isinstance(value, Broken):
                lines.append((line, value))
                continue
            broken += 1
            with self._guard():
                raise EdgeprobeError(f"{path}{value.message}")
        if broken and is_one_conversation([value for _, value in lines], self._candidates):
            raise EdgeprobeError(f"{path} is one conversation, and some of its lines are broken.")
        if not lines and not broken:
            self.files.pop(path.resolve(), None)
            return
        if [value for _, value in lines] == [[]]:
            self._count("files with no records", str(path))
            return
        records = list(records_in(lines, self._candidates, numbered=len(lines) + broken > 1))
        if in_folder and not any(record.formats for record in records):
            self.files.pop(path.resolve(), None)
            self._count("files in folders that are no logs (left out)", str(path))
            return
        if self._format:
            records = [record._replace(formats=(self._format,)) for record in records]
        padding = drop_padding([record.record for record in records])
        self.notes["nulls with which Arrow padded calls and results (dropped)"] += padding
        before = len(self.trajectories)
        included: list[Path] = []
        file = LogFile(path, self.tools or (), self._values_if_present, included, self.notes)
        for names, alike in groupby(records, lambda record: record.formats):
            self._add_records(names, list(alike), file)
        for other in included:
            self._enqueue(other)
        added = self.trajectories[before:]
        is_whole = len(self.trajectories) != self._limit and not included
        if is_whole and not any(message.calls for t in added for message in t.messages):
            self._note_no_calls(path, records, added)

    def _written_values(
        self, path: Path, parts: list[bytes], in_folder: bool
    ) -> list[tuple[int, Any]]:
        """Return a log's values, with their lines, as far as it has been written."""
        lines: list[tuple[int, Any]] = []
        for data in parts:
            values = list(log_files.file_values(path, data))
            if not values and not in_folder and len(self._queued) == 1:
                raise log_files.empty_file(path)
            if not values:
                self._count("empty files (left out)", str(path))
            lines += values
        # A lone value that stops short is a damaged document, unless a log has only just begun.
        may_grow = len(lines) > 1 or (in_folder and log_files.is_named_as_lines(path))
        last = lines[-1][1] if lines else None
        if may_grow and isinstance(last, Broken) and last.is_unfinished_line:
            self._count("logs whose last line is cut off (read up to the cut)", str(path))
            lines.pop()
        return lines

    def _candidates(self, record: Any) -> tuple[str, ...]:
        fits = {name: format.fit(record) for name, format in self._formats.items()}
        return tuple(name for name, fit in fits.items() if fit and fit == max(fits.values()))

    def _values_if_present(self, path: Path) -> list[Any]:
        if path.is_file() and path not in self._side_values:
            lines = self._written_values(path, [self._bytes(path, "beside")], in_folder=True)
            self._side_values[path] = log_files.unbroken(path, lines)
        return self._side_values.get(path, [])

    def _add_records(
        self, names: tuple[str, ...], records: list[FileRecord], file: LogFile
    ) -> None:
        placed = [(record.place, record.record) for record in records]
        if len(names) == 1 and (split := getattr(self._formats[names[0]], "split", None)):
            with self._guard("bad files (left out)"), _blame(str(file.path), names[0]):
                whole, placed = placed, []
                placed = split(whole, file)
        for place, record in placed:
            if len(self.trajectories) == self._limit:
                self.notes[PAST_THE_LIMIT] += 1
                continue
            with self._guard():
                self._add_record(_only(names, f"{file.path}, {place}", record), place, record, file)

    def _add_record(self, name: str, place: str, record: Any, file: LogFile) -> None:
        file = replace(file, notes=Counter())
        with _blame(f"{file.path}, {place}", name):
            fields = dict(self._formats[name].read(record, file))
            if fields.get("id") is None:
                fields["id"] = str(len(self.trajectories))
            origin = fields.get("origin") or f"{file.path.name}, {place}"
            trajectory = Trajectory.model_validate(fields | {"origin": origin})
            check_calls(
                sum(len(message.calls) for message in trajectory.messages), self._most_calls
            )
        if self.tools is not None:
            trajectory = trajectory.model_copy(update={"tools": self.tools})
        self.trajectories.append(trajectory)
        self.paths.append(None if file.path is _IN_MEMORY else file.path)
        self.notes.update(file.notes)

    def _note_no_calls(self, path: Path, records: list[FileRecord], read: list[Trajectory]) -> None:
        names = dict.fromkeys(name for record in records for name in record.formats)
        if names and not self._first_fault.startswith(str(path)):
            wanted = {name: getattr(self._formats[name], "LOOKS_FOR", "calls") for name in names}
            sought = "; ".join(f"as {name}, looking for {what}" for name, what in wanted.items())
            roles = Counter(message.role for t in read for message in t.messages)
            seen = ", ".join(f"{count} {role}" for role, count in roles.items()) or "no"
            self._count(
                "files with no tool calls", f"{path} was read {sought}. It has {seen} messages"
            )

    @contextmanager
    def _guard(self, note: str = "bad records (left out)") -> Iterator[None]:
        try:
            yield
        except EdgeprobeError as error:
            if not self._skip_bad:
                raise
            self.unread += 1
            self._first_fault = self._first_fault or str(error).removesuffix(_OR_SKIP)
            self._count(note, str(error).removesuffix(_OR_SKIP))

    def _count(self, note: str, example: str) -> None:
        self.notes[note] += 1
        if self.notes[note] <= _MOST_SHOWN:
            log.warning("Among the %s: %s", note, example)


def _as_json(value: Any) -> Any:
    """Convert a table's arrays and dates, and the SDKs' messages, which are pydantic objects."""
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else value.model_dump(mode="json")


def _only(names: tuple[str, ...], where: str, record: Any) -> str:
    if not names:
        raise EdgeprobeError(f"{where}: {_unknown(record)}")
    if len(names) > 1:
        raise EdgeprobeError(f"{where} could be {' or '.join(names)}. Say which with --format.")
    return names[0]


def _unknown(record: Any) -> str:
    return (
        f"unknown format. It is {outline(record)}. Export the log as one of these: "
        f"{', '.join(formats.NAMES)}. Or plug in a reader of your own with format= in Python, as "
        "examples/own_format.py does."
    )


@contextmanager
def _blame(where: str, name: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedRecord as error:
        raise EdgeprobeError(f"{where}: {error}.") from error
    except MALFORMED as error:
        raise EdgeprobeError(f"{where}: {cause(error)} (read as {name}).{_OR_SKIP}") from error
