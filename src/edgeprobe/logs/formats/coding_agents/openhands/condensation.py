"""A condensation forgets some events, and puts a summary at an offset among the others."""

from typing import Any

from edgeprobe.logs.context_tracker import ContextTracker, Entry
from edgeprobe.logs.events import Event


def condense(
    tracker: ContextTracker, kept: list[Entry], fields: dict[str, Any], summary_id: str
) -> None:
    # The offset does not count the mark that an earlier condensation with no summary left.
    kept = [entry for entry in kept if entry.events or entry not in tracker.summaries]
    summary = None
    if text := fields.get("summary"):
        summary = Entry(summary_id, [Event("user", text)])
        offset = fields.get("summary_offset")
        kept.insert(len(kept) if offset is None else offset, summary)
    tracker.restart(kept, summary)
