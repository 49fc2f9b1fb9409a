"""What `explain` returns."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from edgeprobe.errors import BadArgument
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.report import explained as shown
from edgeprobe.report.explained_page import page
from edgeprobe.results.explained import (
    ALARM,
    ChainedCall,
    ChainLink,
    Explained,
    Explanation,
    chain_of,
    is_flagged,
)
from edgeprobe.results.files import write_json
from edgeprobe.store.identity import identify
from edgeprobe.store.layout import EXPLAINED, REPORT
from edgeprobe.store.result_folder import ResultFolder
from edgeprobe.utils.files import StrPath, write_atomically
from edgeprobe.utils.masking import current_masker, masking_with
from edgeprobe.utils.output import output

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS = (
    "file",
    "trajectory",
    "call",
    "time",
    "tool",
    "arguments",
    "asked_by",
    "risk",
    "retry_of",
)


class Explanations(dict[str, Any]):
    """The mapping that `explain --json` prints. A notebook shows it as highlighted text.

    Where there are several trajectories, `chain` and `used_by` take one's id or file.
    """

    def __init__(
        self,
        explained: Explained,
        trajectories: Sequence[Trajectory],
        logs: Sequence[Trajectory],
        faults: Sequence[str] = (),
    ) -> None:
        super().__init__(explained)
        # One for each of the `chains`, and all that were read.
        self.trajectories, self._logs = trajectories, logs
        # Why files or records were left out, which the page says.
        self._faults = faults
        self._masker = current_masker()

    @property
    def data(self) -> Explained:
        return cast(Explained, dict(self))

    def flagged(self, alarm: float = ALARM) -> list[Explanation]:
        """Return the explanations whose risk is at least `alarm`, highest first."""
        if self["model"] is None:
            raise BadArgument("No call has a risk, as only texts were compared. Drop text_only.")
        calls = (call for call in self.data["explanations"] if is_flagged(call, alarm))
        return sorted(calls, key=lambda call: -(call["risk"] or 0))

    def chain(self, call: int, trajectory: str | None = None) -> list[ChainLink]:
        """Return the links from a call back to the user's words.

        Example:
            >>> [(link["call"], link["text"]) for link in explain("log.json").chain(8)]
        """
        return list(chain_of(self._calls(call, trajectory), call))

    def used_by(
        self, call: int, trajectory: str | None = None, *, indirect: bool = False
    ) -> list[int]:
        """Return the calls that used this one's output, and if `indirect` their users too."""
        calls = self._calls(call, trajectory)
        users = set(calls[call]["used_by"])
        for later in range(call, len(calls)) if indirect else ():
            if later in users:
                users.update(calls[later]["used_by"])
        return sorted(users)

    def to_frame(self) -> "DataFrame":
        """Return a row a call, with credentials masked. `came_from` is a call's number."""
        from pandas import DataFrame  # It takes half a second, which most commands can save.

        with masking_with(self._masker):
            explained = shown.masked(self.data, self.trajectories)
        rows = []
        for explanations, chains, _ in shown.by_log(explained, self.trajectories):
            for call in explanations:
                chained, request = chains["calls"][call["call"]], call["request"]
                row = {name: value for name, value in call.items() if name in _COLUMNS}
                row["request"] = request["text"] if request else None
                row["came_from"] = next((link["call"] for link in chained["came_from"]), None)
                rows.append(row | {"used_by": chained["used_by"]})
        frame = DataFrame(rows, columns=[*_COLUMNS, "request", "came_from", "used_by"])
        return frame.astype({"retry_of": "Int64", "came_from": "Int64"})

    def save(self, folder: StrPath, *, force: bool = False) -> Path:
        """Write `explained.json` and the page, as `out` does, and return the page's path."""
        files = [Path(chains["file"]) for chains in self["chains"] if chains["file"]]
        with output(Path(folder), files, force=force):
            return self.write(ResultFolder(Path(folder), EXPLAINED, identify(self._logs)))

    def write(self, out: ResultFolder) -> Path:
        with masking_with(self._masker), out.saving():
            write_json(out.results, self.data)
            html = page(self.data, self.trajectories, self._faults)
            write_atomically(out.folder / REPORT, html.encode())
        return out.folder / REPORT

    def _calls(self, call: int, trajectory: str | None) -> list[ChainedCall]:
        named = [c for c in self.data["chains"] if trajectory in (None, c["trajectory"], c["file"])]
        if len(named) != 1:
            raise BadArgument(
                f"{len(named)} trajectories fit. Give one's id or file as trajectory=."
            )
        if call not in range(count := len(named[0]["calls"])):
            raise BadArgument(f"There is no call {call}. The {count} calls count from 0.")
        return named[0]["calls"]

    def __repr__(self) -> str:
        # A notebook saves this beside the HTML.
        with masking_with(self._masker):
            return repr(shown.masked(self.data, self.trajectories))

    def _repr_html_(self) -> str:
        with masking_with(self._masker):
            return shown.notebook_html(self.data, self.trajectories)
