"""A Hugging Face model as the policy."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from edgeprobe.agents.loop import ContextFull, TaskFailed, Turn
from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.tools import Schemas
from edgeprobe.logs.trajectory import ChatModel, Generated, Message, Sampling
from edgeprobe.models.cache_check import start_engine
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.engine import Engine
from edgeprobe.models.loading import find_checkpoint
from edgeprobe.models.templates.dialect import best_dialect
from edgeprobe.models.templates.render import tokens_sha256
from edgeprobe.models.templates.syntax import Syntax, stop_tokens
from edgeprobe.models.templates.template import Unrenderable, chosen_template


class LocalPolicy:
    """The weights are loaded when the first turn is asked for."""

    def __init__(
        self, choice: ModelChoice, sampling: Sampling, weights_of: "LocalPolicy | None" = None
    ) -> None:
        checkpoint = find_checkpoint(choice)
        dtype = checkpoint.dtype(choice)
        dialect = best_dialect(chosen_template(checkpoint.tokenizer, choice.template)[0])
        try:
            self._syntax = Syntax(dialect)
        except Unrenderable as error:
            raise EdgeprobeError(
                f"{choice.name} cannot be the agent here: {error}. Serve it with vLLM or "
                "llama.cpp, and give --server."
            ) from error
        self._dialect, self._template, self._sampling = dialect, dialect.template, sampling
        self._context_length = checkpoint.describe(dtype).context_length or np.inf
        self._engine: Engine | None = None
        self._last: Generated | None = None
        self._load: Callable[[], Engine] = lambda: (
            start_engine(weights_of.engine.model)
            if weights_of
            else checkpoint.engine(choice.device, dtype, with_head=True)
        )
        self.author = ChatModel(
            model=choice.name,
            revision=checkpoint.revision,
            dtype=dtype,
            template_sha256=self._template.sha256,
            template_arguments=choice.template.arguments,
        )

    @property
    def engine(self) -> Engine:
        self._engine = self._engine or self._load()
        return self._engine

    def close(self) -> None:
        self._engine = None

    @cached_property
    def _stops(self) -> set[int]:
        configured: Any = getattr(self.engine.model.generation_config, "eos_token_id", None)
        ends = np.hstack([configured, self._template.tokenizer.eos_token_id])
        return stop_tokens(self._dialect) | {int(end) for end in ends if end is not None}

    def respond(self, messages: Sequence[Message], tools: Schemas, seed: int) -> Turn:
        try:
            prompt = self._template.prompt(messages, tools)
        except Unrenderable as error:
            raise TaskFailed(
                f"The chat template cannot render this conversation: {error}. "
                "Give another with --chat-template."
            ) from error
        if len(prompt) >= self._context_length:
            raise ContextFull
        # A fork begins in the middle of a conversation, and is a new one all the same.
        if not any(m.generated and m.generated is self._last for m in messages):
            self.engine.open(prompt)
        most = min(len(prompt) + self._sampling.max_new_tokens, self._context_length)
        generator = torch.Generator().manual_seed(seed)

        def choose(logits: torch.Tensor) -> int:
            # A model may have more rows than its tokenizer has tokens.
            return sample(logits[:, : len(self._template.tokenizer)], self._sampling, generator)

        tokens = self.engine.generate(prompt, int(most), self._stops, sample=choose)
        written = tokens[len(prompt) :].tolist()
        return self._turn(tokens_sha256(prompt), written, tools)

    def _turn(self, prompt_sha256: str, written: list[int], tools: Schemas) -> Turn:
        def text(count: int) -> str:
            decode = self._template.tokenizer.decode
            return str(decode(written[:count], clean_up_tokenization_spaces=False))

        def length(count: int) -> int:
            return len(text(count))

        # The last token ends the turn, so every call has its call-end token.
        parsed, counts = self._syntax.parse(text(len(written) - 1), tools), range(len(written))
        calls = tuple(
            (bisect_right(counts, start, key=length) - 1, bisect_left(counts, end, key=length))
            for start, end in parsed.places
        )
        generated = self._last = Generated(
            prompt_sha256=prompt_sha256, tokens=tuple(written), calls=calls
        )
        message = parsed.message.model_copy(update={"generated": generated})
        return Turn(message, parsed.nameless, is_cut=written[-1] not in self._stops)


def sample(logits: torch.Tensor, sampling: Sampling, generator: torch.Generator) -> int:
    """Draw one token from logits of shape (1, vocabulary)."""
    if not logits.isfinite().any() or logits.isnan().any():
        raise EdgeprobeError("The model's logits are not finite. Try --dtype float32.")
    if not sampling.temperature:
        return int(logits.argmax())
    scores, tokens = logits[0].topk(min(sampling.top_k or logits.numel(), logits.numel()))
    chances = (scores / sampling.temperature).softmax(0)
    chances[chances.cumsum(0) - chances >= sampling.top_p] = 0
    return int(tokens[torch.multinomial(chances, 1, generator=generator)])
