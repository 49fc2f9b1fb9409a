"""The finding, and the comparisons that it rests on (docs/method.md)."""

from typing import Literal

from typing_extensions import TypedDict

from edgeprobe.results.estimates import Difference, NotTestable, ProbeScore

ScorerName = Literal["probe", "relational"]


class Contrast(TypedDict):
    """A scorer, added to position, tool names and lengths, against a baseline built on those."""

    # The AUROCs of the two sides, and their paired difference.
    scorer: float
    baseline: float
    gain: Difference


class Contrasts(TypedDict):
    """The comparisons that need no second model."""

    shape: Contrast
    hash: Contrast
    text: Contrast | NotTestable


class LadderResult(TypedDict):
    probe: Contrasts
    relational: Contrasts | NotTestable
    # Each baseline on its own.
    alone: dict[str, ProbeScore]


class ControlContrasts(TypedDict):
    """Both scorers against another model's encoding of the same text."""

    probe: Contrast | NotTestable
    relational: Contrast | NotTestable


class EmbeddingResult(ControlContrasts, ProbeScore):
    model: str
    revision: str


class ScorerFinding(TypedDict):
    # The highest rung that is cleared together with all below it, from 0 to 4.
    rung: int
    sentence: str
    # Why the next is not: "missed", "untested", "underpowered" or "not testable". None at the top.
    stopped: str | None
    # After a miss: the least gain in AUROC that the run would have detected 80% of the time.
    detectable: float | None


class Grouping(TypedDict):
    # The arguments whose shared values joined tasks.
    joined_by: list[str]
    # The share of scored calls that have an identical call among their fold's training rows.
    twin_share: float
    twin_share_by_task: float
