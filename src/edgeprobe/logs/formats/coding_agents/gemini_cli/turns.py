"""Who wrote each part of a user's turn, in Gemini CLI and in Qwen Code, which descends from it."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from edgeprobe.logs.authors import split_by_tags
from edgeprobe.logs.content import read_content
from edgeprobe.logs.events import Event
from edgeprobe.logs.formats.apis.gemini import part_events
from edgeprobe.logs.protocol import has_keys
from edgeprobe.logs.trajectory import Author

Pieces = Iterator[tuple[Author, str]]

_TAGS: dict[str, Author] = {
    "session_context": "harness",
    "loaded_context": "harness",
    "hook_context": "harness",
    "system_note": "harness",
    "state_snapshot": "harness",
    "system-reminder": "harness",
    "task-notification": "harness",
    "qwen:user-prompt-submit-context": "harness",
    "background_output": "content",
}
# The harness marks these in no other way than by how they begin.
_HARNESS_OPENINGS = (
    "This is the Gemini CLI. We are setting up",
    "This is the Qwen Code. We are setting up",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "- **Workspace Directories:**",
    "System: Potential loop detected",
    "System: Please continue",
    "User has manually exited Plan Mode",
    "Background execution update:",
)
_STEERING = re.compile(r"\s*User (?:steering update|hints):\n<user_input>")
_MID_TURN = re.compile(r"\s*(\[User message received during tool execution\]:) (.*)", re.DOTALL)
_SHELL = re.compile(
    r"(I ran the following shell command:\n.*?)\n\n(This produced the following result:.*)",
    re.DOTALL,
)
_FILES_START = re.compile(r"^--- Content from referenced \w+ ---", re.MULTILINE)
_FILES_END = "--- End of content ---"


def user_events(
    parts: Any, notes: Counter[str], prompter: Author = "user", typed: str = ""
) -> list[Event]:
    """Read a user's turn: any results, and then its text, by author.

    `prompter` is whoever gives this agent its prompts. `typed` is the prompt as it was typed,
    where the log has that beside the text that was sent.
    """
    texts, results = split_results(parts, notes)
    pieces = list(_by_author(texts, prompter))
    if typed.strip():
        pieces = list(_around_typed(pieces, typed.strip(), prompter))
    return [*results, *(Event("user", text, author=author) for author, text in pieces)]


def split_results(parts: Any, notes: Counter[str]) -> tuple[list[str], list[Event]]:
    """Return the texts before the first result, and the results.

    A tool that gives several parts has the others put after its response, as bare text.
    """
    texts: list[str] = []
    results: list[Event] = []
    for event in part_events("user", parts, notes):
        if event.kind == "result":
            output = event.content
            output = output["output"] if has_keys(output, "output") and len(output) == 1 else output
            results.append(event._replace(content=read_content(output, notes, is_result=True)[0]))
        elif event.kind == "call":
            raise ValueError("a user message makes tool calls, which only the assistant can")
        elif results and not _MID_TURN.match(event.content):
            results[-1] = results[-1]._replace(content=f"{results[-1].content}\n{event.content}")
        else:
            texts.append(event.content)
    return texts, results


def _by_author(texts: list[str], prompter: Author) -> Pieces:
    for place, text in enumerate(texts):
        if start := _FILES_START.search(text):
            yield from _prompt(text[: start.start()].rstrip(), prompter)
            yield from _attached([text[start.start() :], *texts[place + 1 :]])
            return
        yield from _prompt(text, prompter)


def _attached(texts: list[str]) -> Pieces:
    """Read the referenced files and what follows. A file may hold the closing line itself."""
    closing = [place for place, text in enumerate(texts) if text.strip() == _FILES_END]
    end = max(closing, default=len(texts)) + 1
    yield "content", "\n".join(texts[:end])
    for text in texts[end:]:
        yield from split_by_tags(text, _TAGS, "content")


def _prompt(text: str, prompter: Author) -> Pieces:
    if _STEERING.match(text):
        yield from split_by_tags(text, {"user_input": "user"}, "harness")
    elif mid_turn := _MID_TURN.match(text):
        yield "harness", mid_turn[1]
        yield "user", mid_turn[2]
    elif shell := _SHELL.match(text):
        yield prompter, shell[1]
        yield "content", shell[2]
    else:
        is_harness = text.lstrip().startswith(_HARNESS_OPENINGS)
        yield from split_by_tags(text, _TAGS, "harness" if is_harness else prompter)


def _around_typed(pieces: list[tuple[Author, str]], typed: str, prompter: Author) -> Pieces:
    """Leave the prompter only what was typed. The harness expands commands and adds to them."""
    own = [text for author, text in pieces if author == prompter]
    if all(text.strip() in typed for text in own):
        yield from pieces
        return
    if not any(typed in text for text in own):
        yield prompter, typed
    rest: Author = "harness"
    for author, text in pieces:
        if author != prompter:
            yield author, text
            continue
        before, same, after = text.partition(typed)
        if before.strip():
            yield rest, before.strip()
        if same:
            yield prompter, same
            # What follows the prompt was pulled in by it.
            rest = "content"
        if after.strip():
            yield rest, after.strip()
