"""The --out folder of `explain`, `decode` or `compare`: one file of results, and a page."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgeprobe.store.identity import Identity
from edgeprobe.store.layout import MADE_FROM, MANIFEST, REPORT
from edgeprobe.store.replacing import NOT_OURS, is_ours, taken_names
from edgeprobe.store.writer import writing
from edgeprobe.utils.files import file_sha256, is_intact, write_atomically
from edgeprobe.utils.output import check_no_input, check_replacing
from edgeprobe.utils.records import Record


class _MadeFrom(Record):
    results: str
    # None while the results are being written.
    sha256: str | None = None
    marks: list[list[str]]


class ResultFolder:
    """Make one before the work starts: it refuses a folder in which something would be lost.

    Example:
        >>> out = ResultFolder(folder, "decoded.json", identify(trajectories))
        >>> with out.saving():
        ...     write_json(out.results, decoded)
    """

    def __init__(self, folder: Path, results: str, identity: Identity) -> None:
        self.folder, self.results, self._identity = folder, folder / results, identity
        self._check()

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Hold the folder as its only writer, while the block writes the results and the page."""
        with writing(self.folder):
            # Another command may have written here in the meantime.
            self._check()
            self._record(None)
            yield
            self._record(file_sha256(self.results))

    def _record(self, checksum: str | None) -> None:
        made = _MadeFrom(results=self.results.name, sha256=checksum, marks=self._identity.marks)
        write_atomically(self.folder / MADE_FROM, made.model_dump_json().encode())

    def _check(self) -> None:
        folder, page, made = self.folder, self.folder / REPORT, None
        check_no_input(self.results)
        with suppress(OSError, ValueError):
            made = _MadeFrom.model_validate(json.loads((folder / MADE_FROM).read_bytes()))
        if not made or made.results != self.results.name:
            names = taken_names(folder, MANIFEST, self.results.name)
            if names:
                check_replacing(folder, f"holds another command's {names[0]}")
            return
        if page.exists() and not is_ours(page):
            check_replacing(page, NOT_OURS)
        if self.results.exists() and made.sha256 and not is_intact(self.results, made.sha256):
            check_replacing(self.results, "is not as edgeprobe wrote it")
        if (self.results.exists() or page.exists()) and not self._identity.covers(made.marks):
            check_replacing(folder, "holds the results of other logs")
