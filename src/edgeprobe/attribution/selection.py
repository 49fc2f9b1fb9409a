"""Which of a trajectory's calls the user asked about."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.checks import SINGLE_CALLS
from edgeprobe.logs.trajectory import Trajectory

_RANGE = re.compile(r"(\d{1,9})(?:(-|\.\.)(\d{1,9}|last)?)?")


@dataclass(frozen=True)
class Selection:
    """No ranges and no `last` mean all calls, and no tools mean any tool."""

    ranges: tuple[range, ...] = ()
    last: bool = False
    tools: frozenset[str] = frozenset()
    description: str = "no call"

    @classmethod
    def of(cls, call: int | str | range | None, tool: str | Iterable[str] | None) -> Self:
        names = ",".join([tool] if isinstance(tool, str) else tool or ()).split(",")
        tools = frozenset(name.strip() for name in names) - {""}
        description = "no call" + f" {call}" * (call is not None)
        description += f" to {' or '.join(sorted(tools))}" * bool(tools)
        if call is None or isinstance(call, range):
            return cls(() if call is None else (call,), False, tools, description)
        parts = [part.strip() for part in str(call).split(",")]
        ranges = tuple(_range(part) for part in parts if part != "last")
        return cls(ranges, "last" in parts, tools, description)

    def calls_of(self, trajectory: Trajectory) -> set[int]:
        """Return their numbers. With tools, `last` is the last call to one of them."""
        calls = (call for message in trajectory.messages for call in message.calls)
        numbers = [k for k, call in enumerate(calls) if not self.tools or call.name in self.tools]
        if not (self.ranges or self.last):
            return set(numbers)
        in_ranges = {k for k in numbers if any(k in chosen for chosen in self.ranges)}
        return in_ranges | set(numbers[-1:] if self.last else ())


def _range(text: str) -> range:
    if match := _RANGE.fullmatch(text):
        first, dash, last = match.groups()
        stop = int(last) if last and last != "last" else SINGLE_CALLS if dash else int(first)
        return range(int(first), stop + 1)
    raise EdgeprobeError(
        f"--call takes a number from 0, a range such as 4-9 or 4-, or last, and not {text!r}."
    )
