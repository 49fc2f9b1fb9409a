"""A saved probe and its model, as a method."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeprobe.capturing.plan import plan_passes
from edgeprobe.capturing.sites import site_spans
from edgeprobe.capturing.spans import read_spans
from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.history import History, NextCall
from edgeprobe.graphs.origin import origins
from edgeprobe.graphs.places import Link
from edgeprobe.logs.trajectory import Message, Trajectory
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.recorded import RecordedModel
from edgeprobe.models.templates.render import render_turn
from edgeprobe.models.templates.template import Unrenderable
from edgeprobe.probes.saved import read_probe
from edgeprobe.utils.arrays import Floats
from edgeprobe.utils.progress import log
from edgeprobe.utils.records import changed

_FEWEST_COPIES = 5


class BeyondContext(EdgeprobeError):
    """A call's context is longer than the probe's model can read."""


class Decoder:
    """A link's score is the probability of an edge from that output.

    The probe was fitted on whole contexts, so it reads those. Only new tokens are run.
    """

    def __init__(self, path: Path, model: ModelChoice, threshold: float | None) -> None:
        probe = read_probe(path)
        card = changed(probe.card, {"threshold": threshold})
        if card.held_out["brier"] >= card.held_out["brier_of_base_rate"]:
            log.warning("On held-out tasks this probe did no better than the share of edges alone")
        self.probe, self.threshold = replace(probe, card=card), card.threshold
        self.recorded = RecordedModel(card.model, card.template, model, "probe")
        self.notes: Counter[str] = Counter()
        # For each copied value so far, whether the probe found its source.
        self._copies: list[bool] = []
        self._has_warned = False
        # The last turn that was read, since one pass serves all its parallel calls.
        self._last: tuple[Message, int, list[Floats | None]] | None = None

    def __call__(self, history: History, call: NextCall) -> list[Link]:
        if not (self._last and self._last[0] is call.turn and self._last[1] == len(history.calls)):
            self._last = call.turn, len(history.calls), self._read_turn(history, call.turn)
        chances = self._last[2][call.number - len(history.calls)]
        if chances is None:
            raise BeyondContext("The conversation is beyond the probe's model's context. Reset.")
        self._check_fit(history, call, chances)
        return [Link(text.place(), float(chances[k])) for k, text in history.outputs.items()]

    def probabilities(self, history: History, call: NextCall) -> list[float]:
        """Return one for each earlier call. An output that has not come yet feeds nothing."""
        scores = {link.place.source.call: link.score for link in self(history, call)}
        return [scores.get(source, 0.0) for source in range(call.number)]

    def _read_turn(self, history: History, turn: Message) -> list[Floats | None]:
        """Return each call's probability for each earlier call, or None beyond the context."""
        model, place = self.probe.card.model, len(history.messages)
        so_far = Trajectory(id="", messages=(*history.messages, turn), tools=history.tools)
        so_far = so_far.model_copy(update={"rollout": history.rollout})
        try:
            calls = render_turn(self.recorded.dialect, so_far, place, model.revision, self.notes)
        except Unrenderable as error:
            raise EdgeprobeError(
                f"The probe's chat template cannot render this: {error}. Leave that record out."
            ) from error
        chances: list[Floats | None] = [None] * len(calls)
        spans = [call["call-mean"] for call in site_spans(calls, model.context_length).values()]
        if not spans:
            return chances
        engine = self.recorded.engine
        for index, read in read_spans(engine, plan_passes(spans, engine.limits, engine.cached())):
            layout = spans[index].layout
            assert layout
            assert read.attention is not None
            if read.heads != self.probe.card.heads:
                raise EdgeprobeError(
                    "This version of transformers shows other attention heads than the probe was "
                    "fitted on. Fit it again with `edgeprobe run`."
                )
            if not np.isfinite(read.attention).all():
                raise EdgeprobeError("The model's attention is not finite. Try --dtype float32.")
            # An output that is empty, or has left the context, feeds nothing.
            chances[index] = self.probe.chances(read.attention) * layout.outputs.any(axis=1)
        return chances

    def _check_fit(self, history: History, call: NextCall, chances: Floats) -> None:
        """Warn once if the probe misses plainly copied values, as it does far from its training."""
        card, texts = self.probe.card, {link.place.source for link in origins(history, call)}
        sources = (text.call for text in texts if text.kind == "output")
        self._copies += [chances[k] >= card.threshold for k in sources if k is not None]
        hits, count = sum(self._copies), len(self._copies)
        is_poor = count >= _FEWEST_COPIES and hits < count * card.held_out["recall"] / 2
        if is_poor and not self._has_warned:
            self._has_warned = True
            log.warning(
                "The probe found the sources of only %s of %s copied values. These logs may be far "
                "from those it was trained on. `edgeprobe explain` needs no training",
                *(hits, count),
            )
