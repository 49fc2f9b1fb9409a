"""The model that reads a log in the agent's place."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

from edgeprobe.attribution.context import CallContext
from edgeprobe.errors import Unreadable
from edgeprobe.graphs.history import History
from edgeprobe.logs.trajectory import Call, Message
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.engine import Engine
from edgeprobe.models.loading import Checkpoint, find_checkpoint
from edgeprobe.models.recorded import RecordedModel
from edgeprobe.models.templates.chat import Tools
from edgeprobe.models.templates.context import context_at
from edgeprobe.models.templates.dialect import Dialect, best_dialect
from edgeprobe.models.templates.template import Unrenderable, chosen_template

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"


class Reader:
    """A model with its chat template. The weights are loaded when they are first needed."""

    def __init__(
        self, checkpoint: Checkpoint, dialect: Dialect, dtype: str, load: Callable[[], Engine]
    ) -> None:
        self.checkpoint, self.dialect, self.dtype, self._load = checkpoint, dialect, dtype, load
        self.name = checkpoint.name
        self._context_length = checkpoint.describe(dtype).context_length

    @classmethod
    def of(cls, choice: ModelChoice) -> Self:
        choice = replace(choice, model=DEFAULT_MODEL) if choice.model is None else choice
        checkpoint = find_checkpoint(choice)
        dialect = best_dialect(chosen_template(checkpoint.tokenizer, choice.template)[0])
        dtype = checkpoint.dtype(choice)
        load = partial(checkpoint.engine, choice.device, dtype, with_head=True)
        return cls(checkpoint, dialect, dtype, load)

    @classmethod
    def of_recorded(cls, model: RecordedModel) -> Self:
        dtype = model.checkpoint.dtype(model.choice)
        return cls(model.checkpoint, model.dialect, dtype, lambda: model.engine)

    @cached_property
    def engine(self) -> Engine:
        """It reads whole conversations, and keeps their cache from one call to the next."""
        return self._load()

    @cached_property
    def scratch(self) -> Engine:
        """The same weights with another cache, for short texts that are read once."""
        return Engine(self.engine.model, self.engine.mode, self.engine.attention)

    @property
    def fingerprint(self) -> list[object]:
        template = self.dialect.template
        return [self.checkpoint.revision, self.dtype, template.sha256, template.arguments]

    @property
    def tokens_read(self) -> int:
        return self.engine.tokens_read + self.scratch.tokens_read

    def context(self, messages: Sequence[Message], call: Call, tools: Tools = ()) -> CallContext:
        try:
            return CallContext(self.dialect, messages, call, tools)
        except Unrenderable as error:
            raise Unreadable(
                f"The chat template cannot render the call to {call.name}: {error}. "
                "Give another with --chat-template."
            ) from error

    def whole_context(self, history: History, call: Call) -> CallContext:
        """Return all that the agent had. Its messages are those of `history.context()`."""
        messages = context_at(history.messages, len(history.messages)).messages
        return self.context(messages, call, history.tools)

    def fits(self, context: CallContext) -> bool:
        return not self._context_length or len(context.tokens) <= self._context_length
