"""Which records of a session's tree led to its last message, and in what order they were read."""

from typing import Any

from edgeprobe.logs.json_text import either_case

Entry = dict[str, Any]


def is_message(entry: Entry) -> bool:
    return entry.get("type") in ("user", "assistant") and isinstance(entry.get("message"), dict)


def typed_blocks(entry: Entry, kind: str) -> list[dict[str, Any]]:
    content = entry["message"].get("content") if is_message(entry) else None
    blocks = content if isinstance(content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == kind]


def key_of(entry: Entry) -> Any:
    return entry.get("uuid") or id(entry)


def preserved(boundary: Entry, entries: list[Entry]) -> tuple[Any, list[Any]]:
    """Return the uuid of the record that a compaction's kept records follow, and their uuids."""
    metadata = either_case(boundary, "compactMetadata") or {}
    listed = either_case(metadata, "preservedMessages") or {}
    segment = either_case(metadata, "preservedSegment") or {}
    anchor = either_case(listed or segment, "anchorUuid")
    if listed.get("uuids") or not segment:
        return anchor, listed.get("uuids") or []
    uuids = [key_of(entry) for entry in entries]
    head, tail = either_case(segment, "headUuid"), either_case(segment, "tailUuid")
    is_logged = head in uuids and tail in uuids
    return anchor, uuids[uuids.index(head) : uuids.index(tail) + 1] if is_logged else []


def last_branch(entries: list[Entry]) -> list[Entry]:
    """Return the records that were not rewound, once each, in the order that the model had them."""
    unique: dict[Any, Entry] = {}
    for entry in entries:
        unique.setdefault(key_of(entry), entry)
    parents = _parents(unique)
    leaf = next(key_of(entry) for entry in reversed(entries) if is_message(entry))
    path = _path_to(leaf, parents) | {key for key in unique if key not in parents}
    # Parallel calls fork the tree too: their blocks share a response id, and their results follow.
    responses = {_response(unique[key]) for key in path}
    kept = {key for key, entry in unique.items() if _response(entry) in responses}
    calls = {block.get("id") for key in kept for block in typed_blocks(unique[key], "tool_use")}
    # Attachments also hang from those side branches, and from the last message.
    twigs = (kept - path) | {leaf}
    for key, entry in unique.items():
        if key in kept:
            continue
        if is_message(entry):
            belongs = any(b.get("tool_use_id") in calls for b in typed_blocks(entry, "tool_result"))
        else:
            hooked_call = (entry.get("attachment") or {}).get("toolUseID")
            belongs = parents[key] in twigs or (hooked_call is not None and hooked_call in calls)
        if belongs:
            twigs.add(key)
    return _by_response([entry for key, entry in unique.items() if key in kept or key in twigs])


def _parents(entries: dict[Any, Entry]) -> dict[Any, Any]:
    """Return each uuid's parent, in the file's order, and linked across compactions."""
    parents: dict[Any, Any] = {}
    anchor_of_tail: dict[Any, Any] = {}
    previous = None
    for uuid, entry in entries.items():
        if not entry.get("uuid"):
            continue
        parent = entry.get("parentUuid") or entry.get("logicalParentUuid")
        # What follows a compaction's kept records also follows its summary.
        parent = anchor_of_tail.get(parent, parent)
        anchor, kept = preserved(entry, list(entries.values())) if is_boundary(entry) else ("", [])
        if kept:
            # Its logical parent may be the last record kept, with summarised ones after that.
            parent = previous
            anchor_of_tail[kept[-1]] = anchor if kept[-1] in parents else kept[-1]
        # A parent may have stayed in another file, and stream-json names none.
        parents[uuid] = parent if parent in entries else previous
        previous = uuid
    return parents


def is_boundary(entry: Entry) -> bool:
    return entry.get("subtype") == "compact_boundary"


def _path_to(leaf: Any, parents: dict[Any, Any]) -> set[Any]:
    path, uuid = set[Any](), leaf if leaf in parents else next(reversed(parents), None)
    written_before = dict(zip(parents, [None, *parents], strict=False))
    while uuid:
        path.add(uuid)
        parent = parents[uuid]
        # Links can form a circle, and then the file's order decides.
        while parent in path:
            uuid = parent = written_before[uuid]
        uuid = parent
    return path


def _by_response(entries: list[Entry]) -> list[Entry]:
    """Put each response's blocks together, and its results straight after them."""
    groups: dict[Any, list[Entry]] = {}
    # Where an id repeats, its latest call counts. A result that comes early answers the first.
    response_of = {
        block.get("id"): _response(entry)
        for entry in reversed(entries)
        for block in typed_blocks(entry, "tool_use")
    }
    latest = None
    for entry in entries:
        group = _response(entry)
        if entry.get("type") == "assistant":
            latest = group
            response_of |= {block.get("id"): group for block in typed_blocks(entry, "tool_use")}
        elif results := typed_blocks(entry, "tool_result"):
            caller = response_of.get(results[0].get("tool_use_id"), group)
            is_late = caller != latest and any(map(_is_reply, groups.get(caller, [])))
            group = group if is_late else caller
        groups.setdefault(group, []).append(entry)
    return [e for group in groups.values() for e in sorted(group, key=_is_reply, reverse=True)]


def _is_reply(entry: Entry) -> bool:
    return entry.get("type") == "assistant"


def _response(entry: Entry) -> Any:
    return (is_message(entry) and entry["message"].get("id")) or key_of(entry)
