"""`edgeprobe.Monitor`: the likely sources of a live agent's calls."""

import threading
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Unpack, cast, overload

from typing_extensions import TypedDict, TypeVar

from edgeprobe.attribution.conversation import LiveConversation
from edgeprobe.attribution.explainer import Explainer
from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.history import History, NextCall
from edgeprobe.graphs.methods import Method
from edgeprobe.models.choice import Model, ModelChoice, TemplateChoice, Tokenizer
from edgeprobe.results.explained import Explanation
from edgeprobe.utils.files import StrPath
from edgeprobe.utils.memory import memory_advice
from edgeprobe.utils.progress import log


@dataclass(frozen=True)
class Source:
    call: int
    tool: str
    probability: float


@dataclass(frozen=True)
class Finding:
    # Counted from 0 in the conversation.
    call: int
    tool: str
    # Those at or above the threshold, likeliest first.
    sources: tuple[Source, ...]
    # For each earlier call.
    probabilities: tuple[float, ...]


Answer = TypeVar("Answer", Finding, Explanation, default=Finding)
_Calls = list[tuple[History, NextCall]]


class _Options(TypedDict, total=False):
    tools: Sequence[Any]
    threshold: float | None
    model: "Model | None"
    tokenizer: "Tokenizer | None"
    chat_template: StrPath | None
    device: str
    dtype: str
    revision: str | None
    text_only: bool
    method: Method | None


class Monitor(Generic[Answer]):
    """Explain a live agent's calls before they run.

    Args:
        probe: A run folder's `probe.json`. With one, `add` gives that probe's findings.
        tools: The agent's tool schemas.
        threshold: The least probability of a source, by default the probe's own.
        model: As for `explain`, or the probe's model if it has moved or is loaded.
        text_only, method: As for `explain`.

    Example:
        >>> monitor = Monitor()
        >>> monitor.add({"role": "user", "content": "Pay my bill."})
        >>> if all(call["risk"] < 0.5 for call in monitor.check(proposed)):
        ...     monitor.add(proposed)
    """

    @overload
    def __init__(self: "Monitor[Finding]", probe: StrPath, **options: Unpack[_Options]) -> None: ...
    @overload
    def __init__(
        self: "Monitor[Explanation]", probe: None = None, **options: Unpack[_Options]
    ) -> None: ...
    def __init__(
        self,
        probe: StrPath | None = None,
        *,
        tools: Sequence[Any] = (),
        threshold: float | None = None,
        model: "Model | None" = None,
        tokenizer: "Tokenizer | None" = None,
        chat_template: StrPath | None = None,
        device: str = "auto",
        dtype: str = "auto",
        revision: str | None = None,
        text_only: bool = False,
        method: Method | None = None,
    ) -> None:
        if probe is None and threshold is not None:
            raise EdgeprobeError("A threshold belongs to a probe. Give one, or drop it.")
        if probe is not None and text_only:
            raise EdgeprobeError("A probe needs its model. Drop the probe, or text_only.")
        template = TemplateChoice(chat_template)
        choice = ModelChoice(model, device, dtype, template, tokenizer, revision)
        self._choice = None if text_only else choice
        self._probe, self._threshold, self._method = probe, threshold, method
        self._tools = list(tools)
        # Frameworks check calls from several threads, and the model has one cache.
        self._lock = threading.RLock()
        self._load()
        self.reset()

    def _load(self) -> None:
        decoder = None
        if self._probe is None or self._choice is None:
            self._explainer = Explainer.of(self._choice, method=self._method)
        else:
            from edgeprobe.attribution.decoder import Decoder
            from edgeprobe.attribution.reader import Reader

            decoder = Decoder(Path(self._probe), self._choice, self._threshold)
            self._explainer = Explainer(Reader.of_recorded(decoder.recorded), method=self._method)
        self._decoder, self._is_stale = decoder, False
        # The last calls that were checked, so that adding them costs nothing more.
        self._checked: tuple[list[NextCall], list[Explanation]] = [], []

    def reset(self) -> None:
        """Start another conversation."""
        with self._lock:
            self._conversation = LiveConversation(self._tools)
            # The last conversation given as `after`, whose indexes the next one mostly shares.
            self._given = LiveConversation(self._tools)
            self._explainer.start()
            self._checked = [], []

    @memory_advice()
    def check(self, message: Any, *, after: Sequence[Any] | None = None) -> list[Explanation]:
        """Explain a proposed message's calls, as `explain` would. The message is not kept.

        Args:
            after: All the messages before it, as a framework hands them over. They stand in for
                those that were added, so one monitor can serve many conversations and threads.
        """
        with self._lock:
            if after is not None:
                if not self._given.follow(after):
                    self._explainer.start()
                return self._explained(self._proposed(self._given, message))
            calls = self._proposed(self._conversation, message)
            if self._checked[0] != [call for _, call in calls]:
                self._checked = [call for _, call in calls], self._explained(calls)
            return deepcopy(self._checked[1])

    @memory_advice()
    def add(self, message: Any) -> list[Answer]:
        """Take a message in. Return its calls' explanations, or with a probe their findings."""
        with self._lock:
            if self._probe is None:
                answers: Sequence[object] = self.check(message)
            else:
                calls = self._proposed(self._conversation, message)
                answers = [self._finding(history, call) for history, call in calls]
            self._conversation.add(message)
            self._checked = [], []
        return cast(list[Answer], answers)

    def _explained(self, calls: _Calls) -> list[Explanation]:
        explanations = [self._explainer.explain(history, call) for history, call in calls]
        for note, count in (+self._explainer.notes).items():
            log.info("%s: %s", note, count)
        self._explainer.notes.clear()
        return explanations

    def _proposed(self, conversation: LiveConversation, message: Any) -> _Calls:
        calls, reader = conversation.proposed(message), self._explainer.reader
        if calls and reader:
            # A saved probe refuses other weights, and must do so each time.
            self._is_stale |= reader.engine.forget_if_changed()
            if self._is_stale:
                self._load()
        return calls

    def _finding(self, history: History, call: NextCall) -> Finding:
        assert self._decoder
        chances, threshold = self._decoder.probabilities(history, call), self._decoder.threshold
        tools = [made.name for made in (*history.calls, *call.turn.calls)]
        ranked = sorted(enumerate(chances), key=lambda pair: -pair[1])
        sources = (Source(k, tools[k], chance) for k, chance in ranked if chance >= threshold)
        return Finding(call.number, call.call.name, tuple(sources), tuple(chances))
