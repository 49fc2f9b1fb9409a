"""One call's explanation, put together from what each method says of it."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from itertools import groupby
from typing import TYPE_CHECKING

from edgeprobe.attribution.copies import Copy, copies, strongest_first
from edgeprobe.attribution.links import text_links, with_request
from edgeprobe.attribution.match import shortlist
from edgeprobe.attribution.sources import Ranking
from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.history import History, NextCall
from edgeprobe.graphs.methods import Method
from edgeprobe.models.choice import ModelChoice
from edgeprobe.results.explained import VERSION, ChainLink, Explanation, Value, quote_of, span_of
from edgeprobe.utils.text import name_of

if TYPE_CHECKING:
    from edgeprobe.attribution.asker import Asker
    from edgeprobe.attribution.reader import Reader

# Of one argument. A whole file has hundreds, most of them common names.
_MOST_VALUES = 16


class Explainer:
    """The methods behind `explain` and `Monitor`. With no reader, only texts are compared.

    Attributes:
        method_name: What ranks the sources.
        notes: What was cut or left out, and how often.
    """

    def __init__(
        self, reader: "Reader | None", *, exact: bool = False, method: Method | None = None
    ) -> None:
        if exact and (method or not reader):
            raise EdgeprobeError("--exact is a method that needs the model. Give it alone.")
        self.reader, self.notes = reader, Counter[str]()
        self.asker: Asker | None = None
        self._rank = method
        self.method_name = name_of(method) if method else "word match"
        self._by_model = bool(reader) and not method
        if reader:
            # These import torch, which a comparison of texts does without.
            from edgeprobe.attribution import asker, knockout, leave_one_out

            self.asker = asker.Asker(reader)
            if not method:
                ranker = leave_one_out.LeaveOneOut if exact else knockout.KnockOut
                self._rank = ranker(reader, self.notes)
                self.method_name = "exact" if exact else "knock-out"

    @classmethod
    def of(
        cls, model: ModelChoice | None, *, exact: bool = False, method: Method | None = None
    ) -> "Explainer":
        if model is None:
            return cls(None, exact=exact, method=method)
        from edgeprobe.attribution.reader import Reader

        return cls(Reader.of(model), exact=exact, method=method)

    @cached_property
    def settings(self) -> str:
        """All that an answer depends on besides the conversation."""
        model = self.reader.fingerprint if self.reader else None
        return json.dumps([version("edgeprobe"), VERSION, self.method_name, model])

    @property
    def line_scores(self) -> dict[str, list[float]]:
        return self.asker.scores.known if self.asker else {}

    def start(self) -> None:
        """Begin another conversation."""
        if self.asker:
            self.asker.scores.clear()

    def explain(self, history: History, call: NextCall) -> Explanation:
        """Explain the next call. The caller fills in its trajectory and file."""
        copied = copies(history, call)
        matches = shortlist(history, call, copied)
        ranked = self._rank(history, call) if self._rank else matches
        ranking = Ranking(call.call, ranked, copied)
        links = text_links(history, call.call, copied, matches)
        asked = self.asker(history, call, copied) if self.asker else None
        for request in (asked.delegation, asked.request) if asked else ():
            links = with_request(links, request) if request else links
        return Explanation(
            trajectory="0",
            file=None,
            call=call.number,
            time=call.turn.time,
            tool=call.call.name,
            arguments=call.call.model_dump()["arguments"],
            retry_of=history.latest_like(call.call),
            asked_by=asked.asked_by if asked else None,
            request=quote_of(asked.request) if asked and asked.request else None,
            delegation=quote_of(asked.delegation) if asked and asked.delegation else None,
            risk=round(asked.risk, 3) if asked else None,
            values=self._values(copied),
            links=links,
            sources=ranking.sources(by_model=self._by_model),
            tool_from=ranking.tool_from(),
            arguments_from=ranking.arguments_from(),
        )

    def _values(self, copied: Sequence[Copy]) -> list[Value]:
        kept: list[Copy] = []
        for _, of_argument in groupby(copied, lambda copy: copy.argument):
            kept += strongest_first(of_argument)[:_MOST_VALUES]
        note = f"copied values beyond the {_MOST_VALUES} rarest of their argument (not listed)"
        self.notes[note] += len(copied) - len(kept)
        return [
            Value(
                argument=copy.argument.removeprefix("$").removeprefix("."),
                value=copy.value,
                places=[span_of(place) for place in copy.places],
            )
            for copy in kept
        ]


def links_without_model(history: History, call: NextCall) -> list[ChainLink]:
    """Return the links of a call that is not explained, through which a chain may still pass."""
    copied = copies(history, call)
    return text_links(history, call.call, copied, shortlist(history, call, copied))
