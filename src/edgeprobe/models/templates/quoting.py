"""Keeping a control token's spelling as text, where a message holds it and not the template.

A rendered conversation does not show who wrote `<|im_start|>`. So each one in a message gets a
mark before the template runs, and the marks are then taken out and their places kept.
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import accumulate
from typing import Any, Self, SupportsIndex

from transformers import PreTrainedTokenizerBase

from edgeprobe.logs.trajectory import Call, Message

# No log can spell it, and digits pass through any escaping. The zeros fix its place in a sort.
QUOTE_MARK = f"0000{secrets.randbits(96)}"
# We write these ourselves where a template has no form of its own.
_OUR_TAGS = "<tool_call> </tool_call> <tool_response> </tool_response> <tools> </tools>"
_REASONING_TAG = re.compile(r"[<\[◁]\W*(\w+:)?think(ing)?\W+", re.IGNORECASE)
# A template may put such a token together from parts, so that its source never spells it.
_BARRED_TAG = re.compile(r"<[|\uff5c].+[|\uff5c]>")


class Rendered(str):
    """A template's text, with a place inside each control token that a message only quotes.

    Slices and `+` keep the places. Any other method of `str` gives a plain text, without them.
    """

    quoted: tuple[int, ...]

    def __new__(cls, text: str, quoted: Iterable[int] = ()) -> Self:
        rendered = super().__new__(cls, text)
        rendered.quoted = tuple(quoted)
        return rendered

    def __add__(self, other: str) -> "Rendered":
        later = (len(self) + place for place in quoted_places(other))
        return Rendered(super().__add__(other), (*self.quoted, *later))

    def __radd__(self, other: str) -> "Rendered":
        return Rendered(other) + self

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        if not isinstance(key, slice):
            return super().__getitem__(key)
        kept = range(len(self))[key]
        return Rendered(super().__getitem__(key), (kept.index(p) for p in self.quoted if p in kept))


def quoted_places(text: str) -> tuple[int, ...]:
    return text.quoted if isinstance(text, Rendered) else ()


def without_marks(marked: str) -> str:
    *pieces, last = marked.split(QUOTE_MARK)
    return Rendered("".join(pieces) + last, accumulate(map(len, pieces))) if pieces else marked


def structure_tokens(tokenizer: PreTrainedTokenizerBase, source: str) -> dict[int, str]:
    """Return the spellings, by id, of the special tokens and of the template's other tags.

    Added tokens that are only vocabulary, such as Gemma's `<table>` or a run of spaces, are not.
    """

    def is_tag(spelling: str) -> bool:
        is_used = spelling in source or spelling in _OUR_TAGS.split()
        is_known = _REASONING_TAG.fullmatch(spelling) or _BARRED_TAG.fullmatch(spelling)
        return bool(is_known or (is_used and re.fullmatch(r"\W.*\w.*\W", spelling)))

    return {
        number: spelling
        for number, token in tokenizer.added_tokens_decoder.items()
        if len(spelling := token.content.strip()) > 1 and (token.special or is_tag(spelling))
    }


class Quoter:
    """Puts a mark after the first character of each of these tokens that a message spells."""

    def __init__(self, tokens: Mapping[int, str]) -> None:
        self._tokens = tokens
        self._reasoning_tags = {s for s in tokens.values() if _REASONING_TAG.fullmatch(s)}
        middles = defaultdict(list)
        for spelling in tokens.values():
            middles[re.escape(spelling[0]), re.escape(spelling[-1])].append(spelling[1:-1])
        # At a text's edge, the template may supply the bracket, as in `<function=` name `>`.
        patterns = (
            rf"(?:(?<={first})|^)(?=(?:{'|'.join(map(re.escape, some))})(?:{last}|\Z))"
            for (first, last), some in middles.items()
        )
        self._places = re.compile("|".join(patterns) or "(?!)")
        # A conversation is rendered again for each of its turns.
        self._text = lru_cache(1 << 15)(self._mark)

    def message(self, message: Message) -> Message:
        content, reasoning = self._text(message.content), self._text(message.reasoning)
        if QUOTE_MARK in content or QUOTE_MARK in reasoning:
            written = self._written_as_tokens(message)
            is_inline = message.role == "assistant" and not message.reasoning
            content = _unmark(content, written | self._reasoning_tags if is_inline else written)
            reasoning = _unmark(reasoning, written - self._reasoning_tags)
        calls = tuple(map(self._call, message.calls))
        if (content, reasoning, calls) == (message.content, message.reasoning, message.calls):
            return message
        changes = {"content": content, "reasoning": reasoning, "calls": calls}
        return message.model_copy(update=changes)

    def value(self, value: Any) -> Any:
        """Mark each key and string of a JSON value."""
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return self._text(value) if isinstance(value, str) else value

    def _call(self, call: Call) -> Call:
        name, arguments = self._text(call.name), self.value(call.arguments)
        if (name, arguments) == (call.name, call.arguments):
            return call
        return call.model_copy(update={"name": name, "arguments": arguments})

    def _mark(self, text: str) -> str:
        # A template looks up words such as "function", which may be a tag's name too.
        if not text or (text.isidentifier() and text not in self._tokens.values()):
            return text
        return self._places.sub(QUOTE_MARK, text)

    def _written_as_tokens(self, message: Message) -> set[str]:
        """Return the tokens that a rollout recorded in this turn, outside its calls and its end."""
        if not (generated := message.generated):
            return set()
        in_calls = {place for ends in generated.calls for place in range(*ends)}
        said = (token for k, token in enumerate(generated.tokens[:-1]) if k not in in_calls)
        return {self._tokens[token] for token in said if token in self._tokens}


def _unmark(text: str, spellings: Collection[str]) -> str:
    for spelling in spellings:
        text = text.replace(spelling[0] + QUOTE_MARK + spelling[1:], spelling)
    return text
