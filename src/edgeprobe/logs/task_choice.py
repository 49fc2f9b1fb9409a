"""Choosing tasks by id, range or pattern, as `--tasks` does."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from edgeprobe.errors import EdgeprobeError
from edgeprobe.utils.progress import log
from edgeprobe.utils.text import shorten

# Ids, ranges and patterns: in a list, or in one text with commas between them.
GivenTasks = str | int | Iterable[str | int] | None

_NUMBER = r"([0-9]{1,18})"
_RANGE = re.compile(rf"(|.*[^0-9]){_NUMBER}-{_NUMBER}")
_IDS_SHOWN = 3


def choose_tasks(ids: Iterable[str], given: GivenTasks) -> list[str]:
    """Return the ids that are chosen, in their own order and once each. None chooses all."""
    known = dict.fromkeys(ids)
    if given is None:
        return list(known)
    chosen: set[str] = set()
    for entry in _entries(given, known):
        if not (matching := _matching(entry, known)):
            shown = ", ".join(shorten(task, 60) for task in list(known)[:_IDS_SHOWN])
            raise EdgeprobeError(
                f"No task matches {entry!r} of --tasks. There are {len(known):,}, with ids such "
                f"as {shown}. Give ids, ranges such as 0-9 or shop-0-9, or patterns with * and ?."
            )
        chosen.update(matching)
    return [task for task in known if task in chosen]


def _entries(given: str | int | Iterable[str | int], known: Collection[str]) -> list[str]:
    entries: list[str] = []
    for text in map(str, [given] if isinstance(given, str | int) else given):
        # An id may itself hold a comma.
        entries += [text] if text in known else filter(None, map(str.strip, text.split(",")))
    if not entries:
        raise EdgeprobeError("--tasks names no task. Give an id, a range or a pattern, or drop it.")
    return entries


def _matching(entry: str, known: Collection[str]) -> list[str]:
    if entry in known:
        return [entry]
    if span := _RANGE.fullmatch(entry):
        numbers = range(int(span[2]), int(span[3]) + 1)
        numbered = (re.fullmatch(re.escape(span[1]) + _NUMBER, task) for task in known)
        if within := [task[0] for task in numbered if task and int(task[1]) in numbers]:
            if len(within) < len(numbers):
                log.warning("Only %s of the %s tasks %s exist", len(within), len(numbers), entry)
            return within
    # Brackets stand for themselves, since τ²-bench's ids hold them.
    pattern = entry.replace("[", "[[]")
    return [task for task in known if fnmatchcase(task, pattern)]
