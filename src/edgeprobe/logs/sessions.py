"""Steps that the readers of several coding agents' sessions share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from edgeprobe.logs.authors import split_by_tags
from edgeprobe.logs.checks import at
from edgeprobe.logs.protocol import Placed
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript

Entry = dict[str, Any]


def one_session_each(records: Placed, is_header: Callable[[Entry], object]) -> Placed:
    """Cut files that were joined into their sessions, each of which starts with a header."""
    placed: Placed = []
    for place, entries in records:
        for number, entry in enumerate(entries, 1):
            if not isinstance(entry, dict):
                with at(f"record {number}"):
                    raise ValueError("expected an object")
        starts = [0, *[index for index, entry in enumerate(entries) if is_header(entry)][1:]]
        for number, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=True), 1):
            placed.append((f"session {number}" if len(starts) > 1 else place, entries[start:end]))
    return placed


def blocks_of(content: Any) -> list[Any]:
    """Return a message's content as blocks, also where it is one string."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if not isinstance(content, list | None):
        raise ValueError("the content must be text or a list of blocks")
    return content or []


def say_tagged(
    transcript: Transcript, text: str, tags: Mapping[str, Author], rest: Author = "user"
) -> None:
    """Add a user's turn as one message for each tagged element, and for what lies between."""
    for author, piece in split_by_tags(text, tags, rest):
        transcript.say("user", piece, author=author)


def answer_all(
    transcript: Transcript, results: Iterable[tuple[Any, Any]], user_words: Iterable[str]
) -> None:
    """Add each `(output, call id)`, and then what the user said while those calls were made."""
    for output, call_id in results:
        transcript.answer(output, call_id)
    for words in filter(None, user_words):
        transcript.say("user", words)
