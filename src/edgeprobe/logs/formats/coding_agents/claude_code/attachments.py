"""The files, reminders and hook outputs that Claude Code attaches to a turn."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from edgeprobe.logs.content import MEDIA_NOTE, count_unknown, read_content
from edgeprobe.logs.trajectory import Author

_KINDS: dict[Author, tuple[str, ...]] = {
    "content": (
        "file", "directory", "edited_text_file", "selected_lines_in_ide", "mcp_resource",
        "diagnostics", "plan_file_reference",
    ),
    "agent": ("teammate_mailbox",),
    "harness": (
        "hook_success", "hook_additional_context", "hook_blocking_error", "async_hook_response",
        "hook_stopped_continuation", "nested_memory", "relevant_memories", "invoked_skills",
        "skill_listing", "agent_listing_delta", "deferred_tools_delta", "mcp_instructions_delta",
        "todo_reminder", "task_reminder", "task_status", "critical_system_reminder", "date_change",
        "plan_mode", "plan_mode_reentry", "plan_mode_exit", "verify_plan_reminder", "auto_mode",
        "auto_mode_exit", "output_style", "opened_file_in_ide", "compact_file_reference",
        "pdf_reference", "agent_mention", "team_context", "token_usage", "output_token_usage",
        "budget_usd", "ultrathink_effort",
    ),
}  # fmt: skip
_AUTHORS = {kind: author for author, kinds in _KINDS.items() for kind in kinds}
_NEVER_SENT = (
    "already_read_file", "command_permissions", "dynamic_skill", "edited_image_file",
    "structured_output", "context_efficiency", "prompt_snapshot", "hook_cancelled",
    "hook_error_during_execution", "hook_non_blocking_error", "hook_system_message",
    "hook_permission_decision", "hook_deferred_tool",
)  # fmt: skip
# Other hooks' plain output is shown to the user alone.
_HOOKS_SENT = ("SessionStart", "UserPromptSubmit", "UserPromptExpansion")
# For kinds that hold more than the model is given.
_FIELDS_SENT = {
    "hook_success": ("hookName", "content"),
    "hook_additional_context": ("hookName", "content"),
    "async_hook_response": ("response",),
    "skill_listing": ("content",),
    "deferred_tools_delta": ("addedLines", "removedNames"),
    "agent_listing_delta": ("addedLines", "removedTypes"),
    "mcp_instructions_delta": ("addedBlocks", "removedNames"),
}
_LABELS = ("type", "toolUseID", "timestamp", "displayPath", "filePath")
_BINARY = ("base64", "blob", "image_data")


def reached_model(entry: dict[str, Any]) -> bool:
    attachment = entry["attachment"]
    if entry.get("rendered"):
        return True
    if attachment["type"] == "hook_success":
        return attachment.get("hookEvent") in _HOOKS_SENT and bool(attachment.get("content"))
    return attachment["type"] not in _NEVER_SENT


def read_attachment(entry: dict[str, Any], notes: Counter[str]) -> tuple[Author, str]:
    """Return an attachment's author and text.

    Most logs lack the sentences that Claude Code puts around it. Its kind stands in for those.
    """
    attachment = entry["attachment"]
    kind = attachment["type"]
    if kind not in _AUTHORS:
        count_unknown("attachment", kind, notes, "kept as text")
    author = _AUTHORS.get(kind, "content" if "filename" in attachment else "harness")
    if kind == "task_status" and attachment.get("deltaSummary"):
        author = "agent"
    if rendered := entry.get("rendered"):
        return author, "\n".join(read_content(part["content"], notes)[0] for part in rendered)
    sent = {key: attachment.get(key) for key in _FIELDS_SENT.get(kind, attachment)}
    return author, "\n".join([f"[{kind}]", *_texts(sent, notes)])


def _texts(value: Any, notes: Counter[str]) -> Iterator[str]:
    """Yield the strings in a JSON value, apart from labels and encoded media."""
    if isinstance(value, str) and value:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, notes)
    elif isinstance(value, dict):
        for key, child in value.items():
            if key in _BINARY or (key == "data" and value.get("type") == "base64"):
                notes[MEDIA_NOTE] += 1
            elif key not in _LABELS:
                yield from _texts(child, notes)
