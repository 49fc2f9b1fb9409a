"""Who wrote each block of a message that Codex gives the user's role."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from edgeprobe.logs.authors import opening_tag, split_by_tags
from edgeprobe.logs.trajectory import Author

_TAGS: dict[str, Author] = {
    "environment_context": "harness",
    "user_instructions": "harness",
    "recommended_plugins": "harness",
    "skill": "harness",
    "hook_prompt": "harness",
    "turn_aborted": "harness",
    "goal_context": "harness",
    "codex_internal_context": "harness",
    "user_action": "harness",
    "agent_message_board_notification": "harness",
    "subagent_notification": "agent",
    "user_shell_command": "content",
}
SUMMARY_OPENING = "Another language model started to solve this problem"
# The harness's texts that have no closing tag, by how they begin.
_UNTAGGED = (
    "# AGENTS.md instructions",
    "Warning: apply_patch was requested via ",
    "Warning: The maximum number of unified exec processes",
    "Warning: Your account was flagged for potentially high-risk",
    SUMMARY_OPENING,
)
_IMAGE_LABEL = re.compile(r"</?image\b[^<>]*>")
# An editor puts the open files and the selection above this heading.
_REQUEST_HEADING = re.compile(r".*^## My request(?: for Codex)?:\s*", re.DOTALL | re.MULTILINE)


def is_injected(text: str, kind: str | None, prompts: Collection[str]) -> bool:
    """Say whether a block is no part of a prompt.

    `kind` is the block's label, which recent versions log. `prompts` holds the texts that the
    log's events report as submitted, and is empty if it has no such events.
    """
    text = text.strip()
    if _IMAGE_LABEL.fullmatch(text):
        return True
    if kind and kind != "unknown":
        return not kind.startswith("user.")
    if text in prompts:
        return False
    if text.startswith(_UNTAGGED):
        return True
    tag = opening_tag(text)
    if tag is None or not text.endswith(">"):
        return False
    # People write tags of their own too, but then the text is among the prompts.
    return tag.lower() in _TAGS or tag.startswith("external_") or bool(prompts)


def split_injected(text: str, kind: str | None) -> Iterator[tuple[Author, str]]:
    tag = (opening_tag(text) or "").lower()
    if tag == "user_shell_command" and "</command>" in text:
        command, closing, output = text.partition("</command>")
        yield "user", command + closing
        yield "content", output.strip()
    elif tag.startswith("external_") or str(kind).startswith("additional_content."):
        yield "content", text
    else:
        yield _TAGS.get(tag, "harness"), text


def split_prompt(text: str, prompter: Author, is_reported: bool) -> Iterator[tuple[Author, str]]:
    """Cut a prompt into its authors' pieces. `is_reported` says that it was submitted as it is."""
    if (context := _REQUEST_HEADING.match(text)) and context[0].strip().count("\n"):
        yield "content", context[0].strip()
        yield prompter, text[context.end() :]
    elif is_reported:
        yield prompter, text
    else:
        yield from split_by_tags(text, _TAGS, prompter)


def block_kinds(message: dict[str, Any], blocks: int) -> list[str | None]:
    metadata = message.get("internal_chat_message_metadata_passthrough") or {}
    kinds = metadata.get("content_item_kinds") or []
    return list(kinds) if len(kinds) == blocks else [None] * blocks
