"""Finding the conversation in a chat record, under whichever key its framework keeps it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from edgeprobe.logs.json_text import either_case, without_nulls
from edgeprobe.logs.protocol import has_keys
from edgeprobe.logs.tools import tool_schemas
from edgeprobe.logs.transcript import Transcript

_ITEM_TYPES = (
    "human", "ai", "tool", "system", "constructor", "reasoning", "program", "program_output",
    "compaction",
)  # fmt: skip
_REQUEST_KEYS = ("messages", "input", "prompt")
_REPLY_KEYS = ("output", "completion")
# Where the chat formats keep a call's arguments and its result. A null in there may be meant.
PAYLOAD_KEYS = ("arguments", "args", "input", "response", "output", "result")
_NO_META = ("id", "task_id", "reward", "system", "instructions", "tools", *_REQUEST_KEYS)


def is_item(value: Any) -> bool:
    """Say whether this is a message of any chat format, or a call or result on its own."""
    if not isinstance(value, dict) or "messages" in value:
        return False
    if "role" in value or "lc_kwargs" in value or {"from", "value"} <= value.keys():
        return True
    kind = value.get("type")
    return isinstance(kind, str) and (
        kind in _ITEM_TYPES or kind.endswith(("_call", "_call_output", "MessageChunk"))
    )


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_item, value))


def items_in(record: Any) -> list[dict[str, Any]]:
    """Return the items of each list that may be the conversation, to tell formats apart."""
    lists = [*_lists(record).values(), reply_in(record)]
    return [item for items in lists for item in items if isinstance(item, dict)]


def read_chat(
    record: Any, notes: Counter[str], add: Callable[[Transcript, Any], None], unit: str = "message"
) -> dict[str, Any]:
    """Read a chat record into a trajectory's fields. `add` reads one item."""
    key, items = _conversation(record)
    record = record if isinstance(record, dict) else {}
    # A request may be wrapped, and then its tools and system prompt are too.
    request = record[key[0]] if len(key) == 2 else {}
    metadata = record.get("metadata")
    fields = {**(metadata if isinstance(metadata, dict) else {}), **record}
    given = {**request, **{name: value for name, value in fields.items() if value is not None}}
    transcript = Transcript(notes)
    config = given["config"] if isinstance(given.get("config"), dict) else {}
    system = given.get("system") or given.get("instructions")
    system = system or either_case(config | given, "systemInstruction")
    if isinstance(system, list):
        system = [block for block in system if not has_keys(block, "cachePoint")]
    system = system["parts"] if has_keys(system, "parts") else system
    tools = given.get("tools") or given.get("functions") or given.get("available_tools")
    tools = tools or (given.get("toolConfig") or config).get("tools")
    if _is_padded(items):
        as_sent = ("content", *PAYLOAD_KEYS)
        items = [
            {k: v if k in as_sent else without_nulls(v, PAYLOAD_KEYS) for k, v in item.items()}
            for item in items
        ]
        tools = without_nulls(tools)
    if system and not any(_is_system(item) for item in items):
        transcript.say("system", system)
    if key[-1:] and key[-1] in _REPLY_KEYS:
        for prompt in _prompts(record):
            transcript.say("user", prompt)
    if given.get("previous_response_id"):
        notes["requests whose earlier turns stayed on the server (those calls are missing)"] += 1
    return {
        "id": record.get("id"),
        "task_id": fields.get("task_id"),
        "reward": record.get("reward"),
        "messages": transcript.add_all(items, add, unit).messages(),
        "tools": tool_schemas(tools),
        "edges": record.get("edges"),
        "meta": {
            name: str(value)
            for name, value in fields.items()
            if isinstance(value, str | int | float) and name not in _NO_META
        },
    }


def have_same_keys(objects: list[Any]) -> bool:
    return all(isinstance(one, dict) and one.keys() == objects[0].keys() for one in objects)


def _is_padded(items: list[Any]) -> bool:
    """Say whether Arrow may have stored this record: it pads objects to the same keys."""
    return have_same_keys(items) and any(None in item.values() for item in items)


def _is_system(item: Any) -> bool:
    return isinstance(item, dict) and item.get("role", item.get("from")) == "system"


def _holders(record: Any) -> dict[tuple[str, ...], dict[str, Any]]:
    if not isinstance(record, dict):
        return {}
    return {(): record, **{(k,): v for k, v in record.items() if isinstance(v, dict)}}


def _lists(record: Any) -> dict[tuple[str, ...], list[Any]]:
    if isinstance(record, list):
        return {(): record} if is_conversation(record) else {}
    lists = {
        (*path, key): value
        for path, holder in _holders(record).items()
        for key, value in holder.items()
        # A message's blocks are no conversation, although some have an item's type.
        if is_conversation(value) and not (key == "content" and "role" in holder)
    }
    if ("messages",) in lists:
        return {k: v for k, v in lists.items() if k == ("messages",) or k[-1] in _REPLY_KEYS}
    return lists


def _prompts(record: Any) -> list[str]:
    """Return a request's input, if it is plain text."""
    values = (holder.get(key) for holder in _holders(record).values() for key in _REQUEST_KEYS)
    return [prompt for prompt in values if isinstance(prompt, str)][:1]


def reply_in(record: Any) -> list[Any]:
    """Return the answer to a request, where the two are logged together."""
    for path, holder in _holders(record).items():
        choices = holder.get("choices")
        if isinstance(choices, list) and choices and isinstance(choices[0], dict):
            return [choices[0]["message"]] if is_item(choices[0].get("message")) else []
        if isinstance(first := holder.get("candidates"), list) and has_keys(
            first[:1] and first[0], "content"
        ):
            return [first[0]["content"]]
        if has_keys(output := holder.get("output"), "message") and "stopReason" in holder:
            return [output["message"]]
        if path == ("response",) and holder.get("role") == "assistant":
            return [holder]
    return []


def _conversation(record: Any) -> tuple[tuple[str, ...], list[Any]]:
    lists = _lists(record)
    if not lists:
        if record == [] or (isinstance(record, dict) and record.get("messages") == []):
            return (), []
        raise ValueError('it holds no list of messages, each an object with a "role"')
    longest = max(lists, key=lambda key: len(lists[key]))
    replies = [key for key in lists if key[-1:] and key[-1] in _REPLY_KEYS]
    requests = [key for key in lists if key[-1:] and key[-1] in _REQUEST_KEYS]
    if all(items == lists[longest][: len(items)] for items in lists.values()):
        key, reply = longest, reply_in(record)
    elif len(lists) == 2 and len(requests) == len(replies) == 1:
        key, reply = requests[0], lists[replies[0]]
    else:
        names = ", ".join(f'"{".".join(key)}"' for key in lists)
        raise ValueError(f'it holds several conversations ({names}); name yours "messages"')
    is_repeated = reply and lists[key][-len(reply) :] == reply
    return key, lists[key] if is_repeated else [*lists[key], *reply]
