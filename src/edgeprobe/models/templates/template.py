"""A tokenizer's chat template, or the user's, ready to render our messages."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from transformers import PreTrainedTokenizerBase

from edgeprobe.errors import EdgeprobeError, first_line
from edgeprobe.logs.trajectory import Message
from edgeprobe.models.choice import TemplateChoice
from edgeprobe.models.templates.chat import Accepts, Chat, Tools
from edgeprobe.models.templates.quoting import Quoter, structure_tokens, without_marks
from edgeprobe.models.templates.tokenising import Tokeniser
from edgeprobe.models.tokens import Tokens
from edgeprobe.utils.files import sha256

PINNED_DATE = datetime(2025, 1, 1)
PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}"
    "{% for message in messages %}{{ message.role }}:\n{{ message.content }}\n\n{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}"
)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_OUR_ARGUMENTS = ("messages", "tools", "add_generation_prompt")


class Unrenderable(Exception):
    """The template refuses a conversation, or drops part of it."""


def chosen_template(
    tokenizer: PreTrainedTokenizerBase, choice: TemplateChoice
) -> tuple["Template", list[str]]:
    """Return the template, and how it differs from the one that the tokenizer or the user gave."""
    original, adaptations = choice.source(), []
    if original is None and tokenizer.chat_template is None:
        original = PLAIN_TEMPLATE
        adaptations.append("the model has no chat template, so a plain one stands in")
    elif original is None:
        original = tokenizer.get_chat_template(tools=[])
    for name in choice.arguments:
        if name in _OUR_ARGUMENTS or not re.search(rf"\b{re.escape(name)}\b", original):
            raise EdgeprobeError(
                f"The chat template has no argument {name!r} that can be set. Drop it, or give "
                "another template with --chat-template."
            )
    pinned = _TODAY.sub(lambda match: json.dumps(PINNED_DATE.strftime(match[2])), original)
    if pinned != original:
        adaptations.append(f"today's date is pinned to {PINNED_DATE:%F}")
    structure = structure_tokens(tokenizer, pinned)
    tokenise, quote = Tokeniser(tokenizer, structure), Quoter(structure)
    return Template(tokenizer, pinned, choice.arguments, tokenise, quote), adaptations


@dataclass(frozen=True)
class Template:
    tokenizer: PreTrainedTokenizerBase
    source: str
    arguments: dict[str, Any]
    tokenise: Tokeniser
    quote: Quoter
    accepts: Accepts = field(default_factory=Accepts)

    @property
    def sha256(self) -> str:
        return sha256(self.source.encode())

    def accepting(self, **changes: Any) -> "Template":
        return replace(self, accepts=replace(self.accepts, **changes))

    def render(self, messages: Sequence[Message], tools: Tools, *, prompt: bool = False) -> str:
        """Return the text, which knows the control tokens that the messages only quote.

        `tokenise` reads those as text. Hand it this very text, a slice of it or a sum with `+`.
        """
        chat = Chat([*map(self.quote.message, messages)], self.quote.value(tools), self.accepts)
        try:
            text = self.tokenizer.apply_chat_template(
                chat.turns,
                tools=list(chat.tools) or None,
                chat_template=self.source,
                add_generation_prompt=prompt,
                tokenize=False,
                **self.arguments,
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise Unrenderable(first_line(error)) from error
        return without_marks(str(text))

    def prompt(self, messages: Sequence[Message], tools: Tools) -> Tokens:
        return self.tokenise(self.render(messages, tools, prompt=True))[0]
