"""The items that a Codex thread still holds, after its forks and rollbacks."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from edgeprobe.logs.checks import at
from edgeprobe.logs.content import (
    ABANDONED_NOTE,
    BOOKKEEPING_NOTE,
    count_unknown,
    read_content,
    skip_unknown,
)
from edgeprobe.logs.envelope import is_item
from edgeprobe.logs.formats.coding_agents.codex import authors
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.protocol import LogFile, has_keys
from edgeprobe.logs.times import time_of
from edgeprobe.logs.trajectory import Author

Entry = dict[str, Any]
MISSING_BASE_NOTE = "threads whose earlier turns are in a file that was not found (left out)"

_BOOKKEEPING = (
    "event_msg", "turn_context", "world_state", "token_usage_record",
    "inter_agent_communication_metadata", "dynamic_tools_updated", "security_risk_score",
    "retained_context", "realtime_item",
)  # fmt: skip
_FOLDERS = ("sessions", "archived_sessions")


class Item(NamedTuple):
    """An item of the Responses API, or a compaction. A user's message is one item an author."""

    place: str
    fields: dict[str, Any]
    author: Author | None = None
    # Whether it is part of a prompt, and whether it is that prompt's first part.
    is_prompt: bool = False
    starts_turn: bool = False
    # For a compaction, the history that takes the place of the old one.
    replacement: "list[Item] | None" = None
    time: str | None = None


def session_of(entries: list[Entry]) -> Entry:
    for entry in entries:
        if entry.get("type") == "session_meta" or ("type" not in entry and "id" in entry):
            return dict(entry.get("payload") or entry)
    return {}


def with_bases(entries: list[Entry], file: LogFile) -> list[list[Entry]]:
    """Return the records of each file that this one goes on from, oldest first, and then its own.

    A fork or a rewind copies nothing. Its `history_base` names a file, and where to cut it.
    """
    files, seen = [entries], {file.path.resolve()}
    while base := session_of(files[0]).get("history_base"):
        path = next((p for p in _rollouts(file.path, base["thread_id"]) if p not in seen), None)
        if path is None:
            file.notes[MISSING_BASE_NOTE] += 1
            break
        seen.add(path)
        earlier = file.values_of(path)
        # Ordinals run on from one file to the next.
        first = (session_of(earlier).get("history_base") or {}).get("end_ordinal_exclusive", 0)
        kept = [
            entry
            for ordinal, entry in enumerate(earlier, first)
            if entry.get("ordinal", ordinal) < base["end_ordinal_exclusive"]
        ]
        file.notes[ABANDONED_NOTE] += len(earlier) - len(kept)
        files.insert(0, kept)
    return files


def _rollouts(path: Path, rollout_id: str) -> Iterator[Path]:
    """Yield the files with this id: beside `path`, and then on other days or in the archive."""
    endings = (f"{rollout_id}.jsonl", f"{rollout_id}.jsonl.zst", f"{rollout_id}.jsonl.gz")
    folder = path.resolve().parent
    # Codex keeps them in sessions/YEAR/MONTH/DAY/.
    is_dated = len(folder.parts) > 3 and all(part.isdigit() for part in folder.parts[-3:])
    root = folder.parents[2] if is_dated else folder
    roots = [root.parent / name for name in _FOLDERS] if root.name in _FOLDERS else [root]
    listings = [folder.glob("*"), *(r.glob(days) for r in roots for days in ("*/*/*/*", "*"))]
    for listing in listings:
        yield from sorted(other for other in listing if other.name.endswith(endings))


def live_items(files: list[list[Entry]], notes: Counter[str]) -> list[Item]:
    """Return the items of these files in order, without the turns that were rolled back."""
    prompts = {text.strip() for entries in files for entry in entries for text in _submitted(entry)}
    items: list[Item] = []
    for entries in files:
        session = session_of(entries)
        is_subagent = has_keys(session.get("source"), "subagent") or session.get("parent_thread_id")
        # A subagent may begin with a copy of its parent's history.
        own_start: int = session.get("subagent_history_start_ordinal") or 0
        for number, entry in enumerate(entries, 1):
            place = f"record {number}" + ("" if entries is files[-1] else " of an earlier file")
            with at(place):
                is_task = is_subagent and int(entry.get("ordinal", own_start)) >= own_start
                prompter: Author = "agent" if is_task else "user"
                reader = _ItemReader(place, time_of(entry), prompter, prompts, notes)
                _add_record(items, entry, reader)
    return items


def _submitted(entry: Entry) -> list[str]:
    """Return the text of the prompt that an event reports, if it reports one."""
    event = entry.get("payload") if entry.get("type") == "event_msg" else None
    if has_keys(event, "type", "message") and event["type"] == "user_message":
        return [str(event["message"])]
    item = event["item"] if has_keys(event, "item") else None
    if has_keys(item, "type", "content") and item["type"] == "UserMessage":
        return [block["text"] for block in item["content"] if has_keys(block, "text")]
    return []


class _ItemReader(NamedTuple):
    place: str
    time: str | None
    # Who writes this record's prompts: the user, or the agent that started this one.
    prompter: Author
    prompts: Collection[str]
    notes: Counter[str]

    def read(self, fields: Entry) -> list[Item]:
        if fields.get("role") == "user":
            return self._read_user_message(fields)
        if fields.get("role") == "assistant":
            # Some versions store another agent's message as JSON in the assistant's role.
            message = parse_embedded(read_content(fields["content"], Counter())[0])
            if has_keys(message, "author", "recipient", "content", "trigger_turn"):
                fields = {**message, "type": "agent_message"}
        starts_turn = fields.get("type") == "agent_message"
        return [Item(self.place, fields, starts_turn=starts_turn, time=self.time)]

    def _read_user_message(self, message: Entry) -> list[Item]:
        content = message["content"]
        blocks = content if isinstance(content, list) else [content]
        items: list[Item] = []
        for block, kind in zip(blocks, authors.block_kinds(message, len(blocks)), strict=True):
            text, _ = read_content(block, self.notes)
            is_prompt = not authors.is_injected(text, kind, self.prompts)
            if is_prompt:
                is_reported = text.strip() in self.prompts or str(kind).startswith("user.")
                pieces = list(authors.split_prompt(text, self.prompter, is_reported))
            else:
                pieces = list(authors.split_injected(text, kind))
            # A picture alone has no text, but is a prompt all the same.
            for author, piece in pieces or [(self.prompter, "")]:
                fields = {"type": "message", "role": "user", "content": piece}
                items.append(Item(self.place, fields, author, is_prompt))
        if any(item.is_prompt for item in items):
            items[0] = items[0]._replace(starts_turn=True)
        return items


def _add_record(items: list[Item], entry: Entry, reader: _ItemReader) -> None:
    kind, payload, notes = entry.get("type"), entry.get("payload"), reader.notes
    if has_keys(payload, "type") and payload["type"] == "ghost_snapshot":
        notes[BOOKKEEPING_NOTE] += 1
    elif kind == "response_item":
        items += reader.read(entry["payload"])
    elif payload is None and (is_item(entry) or kind == "message"):
        items += reader.read(entry)
    elif kind == "inter_agent_communication":
        items += reader.read({**entry["payload"], "type": "agent_message"})
    elif kind == "compacted":
        history = entry["payload"].get("replacement_history")
        # Its items are older than this record, and their pictures were counted before.
        quiet = reader._replace(time=None, notes=Counter())
        replacement = None if history is None else [i for old in history for i in quiet.read(old)]
        fields = {"type": kind, "message": entry["payload"].get("message") or ""}
        items.append(Item(reader.place, fields, replacement=replacement))
    elif has_keys(payload, "type", "num_turns") and payload["type"] == "thread_rolled_back":
        if not isinstance(turns := payload["num_turns"], int) or turns < 0:
            raise ValueError('a rollback\'s "num_turns" must be a whole number')
        starts = [index for index, item in enumerate(items) if item.starts_turn]
        kept = min(starts[::-1][:turns], default=len(items))
        notes[ABANDONED_NOTE] += len({item.place for item in items[kept:]})
        del items[kept:]
    elif kind == "session_meta" or (kind is None and "id" in entry):
        return
    elif kind in _BOOKKEEPING or "record_type" in entry:
        notes[BOOKKEEPING_NOTE] += 1
    elif has_keys(payload, "call_id"):
        skip_unknown("record", kind, payload, notes)
    else:
        count_unknown("record", kind, notes)
