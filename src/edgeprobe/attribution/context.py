"""A call and what came before it in the model's tokens, with their parts located."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from edgeprobe.logs.trajectory import Call, Message
from edgeprobe.models.templates.chat import Tools
from edgeprobe.models.templates.dialect import Dialect
from edgeprobe.models.templates.layout import MARK, marked_places, spellings, tokens_over
from edgeprobe.models.templates.render import NAME_MARK
from edgeprobe.models.templates.template import Unrenderable

Range = tuple[int, int]


@dataclass(eq=False)
class CallContext:
    """Messages and then a call, which stands alone in its turn.

    The agent's own words in that turn are left out, since they would explain the call away.

    Attributes:
        tokens: The ids up to the call's end.
        start: The first token of the tool's name. The call is scored from there on.
        arguments: Where each argument begins, counted from `start`.
    """

    dialect: Dialect
    messages: Sequence[Message]
    call: Call
    tools: Tools = ()

    def __post_init__(self) -> None:
        self._text = self._render(self.messages, self.call)
        # A search for the call could hit a copy of it in its own arguments.
        named = self._render(self.messages, self.call.model_copy(update={"name": NAME_MARK}))
        self._name_at, end = named.rfind(NAME_MARK), len(self._text) - len(self.dialect.trailer)
        if self._name_at < 0 or self._text[: self._name_at] != named[: self._name_at]:
            raise Unrenderable(f"it drops or alters the call to {self.call.name}")
        ids, self._offsets = self.dialect.template.tokenise(self._text)
        self.start, stop = tokens_over(self._offsets, self._name_at, end)
        self.tokens = ids[:stop]
        keys = _key_places(self.call, self._text, self._name_at + len(self.call.name))
        self.arguments = {
            key: tokens_over(self._offsets, at, end)[0] - self.start for key, at in keys.items()
        }

    def _render(self, messages: Sequence[Message], call: Call) -> str:
        turn = Message(role="assistant", calls=(call,))
        return self.dialect.template.render([*messages, turn], self.tools)

    @cached_property
    def _contents(self) -> dict[int, Range]:
        """The characters of each message's content. The template may leave some out."""
        contents = {k: m.content for k, m in enumerate(self.messages) if m.content.strip()}
        marked = [
            message.model_copy(update={"content": MARK.format(k)}) if k in contents else message
            for k, message in enumerate(self.messages)
        ]
        return marked_places(contents, self._render(marked, self.call), self._text)

    def message_ranges(self) -> dict[int, Range]:
        """Return the tokens of each message's content, by its place in `messages`."""
        return {k: tokens_over(self._offsets, *ends) for k, ends in self._contents.items()}

    def passage_range(self, passage: str, message: int | None, start: int = 0) -> Range | None:
        """Return the tokens of a passage, or None if the model is not shown it.

        Args:
            passage: Its text.
            message: The message whose content holds it, or None to look in the whole context.
            start: Its first character in that content, which tells it from an earlier copy.
        """
        if message is not None and message not in self._contents:
            return None
        low, high = (0, self._name_at) if message is None else self._contents[message]
        if message is not None:
            # A template may strip the space before a content, or lengthen it with escapes.
            low += len(self.messages[message].content[:start].lstrip())
        hits = [
            (at, at + len(spelt))
            for spelt in spellings(passage)
            if (at := self._text.find(spelt, low, high)) >= 0
        ]
        return tokens_over(self._offsets, *min(hits)) if hits else None


def _key_places(call: Call, text: str, position: int) -> dict[str, int]:
    """Find each argument's key, past the values of those before it unless keys are reordered."""
    places, after_name = {}, position
    for key, value in call.arguments.items() if isinstance(call.arguments, dict) else ():
        pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, spellings(key)))})(?!\w)")
        if match := pattern.search(text, position) or pattern.search(text, after_name):
            places[key] = match.start()
            written = (
                value
                if isinstance(value, str)
                else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            )
            position = match.end() + len(written) - 2
    return dict(sorted(places.items(), key=lambda item: item[1]))
