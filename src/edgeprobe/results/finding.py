"""The finding, and the comparisons that it rests on (docs/research/method.md)."""

from typing import Literal

from typing_extensions import TypedDict

from edgeprobe.results.estimates import Difference, NotTestable, ProbeScore

# The paper's probe on direct and on transitive-only edges, attention, and the bilinear probe.
ScorerName = Literal["probe", "transitive", "relational", "bilinear"]
# In bits per pair. Less than this is what two fits of one forecast can differ by.
LEAST_GAIN = 0.001
# A run that would miss a signal worth this share of the baseline's log-loss cannot tell.
LARGEST_UNSEEN = 0.1


class Contrast(TypedDict):
    """A baseline built on position, tool names and lengths, without a scorer and with it."""

    # The AUROCs with it and without, and their paired difference. They decide nothing.
    scorer: float
    baseline: float
    gain: Difference
    # The fall in held-out log-loss per pair, and the baseline's own log-loss. Both are None in
    # results that an earlier release saved.
    bits: Difference | None
    baseline_bits: float | None
    # For the first contrast that a scorer misses: the least planted signal that the run finds, as a
    # share of `baseline_bits`. None if it finds none.
    least_found: float | None


class Contrasts(TypedDict):
    """The comparisons that need no second model. Each baseline includes the one before it."""

    shape: Contrast
    hash: Contrast
    text: Contrast | NotTestable


class LadderResult(TypedDict):
    probe: Contrasts
    transitive: Contrasts | NotTestable
    relational: Contrasts | NotTestable
    bilinear: Contrasts | NotTestable
    # Each baseline on its own.
    alone: dict[str, ProbeScore]


ControlContrasts = dict[ScorerName, Contrast | NotTestable]


class EmbeddingResult(ProbeScore):
    model: str
    revision: str
    probe: Contrast | NotTestable
    relational: Contrast | NotTestable


class ScorerFinding(TypedDict):
    # The highest rung that is cleared together with all below it, from 0 to 4.
    rung: int
    sentence: str
    # Why the next is not: "missed", "cannot tell", "untested", "underpowered" or "not testable".
    # None at the top.
    stopped: str | None
    # After a miss: the least planted gain that the run finds, in bits per pair.
    detectable: float | None


class Grouping(TypedDict):
    # The arguments whose shared values joined tasks.
    joined_by: list[str]
    # The share of scored calls that have an identical call among their fold's training rows.
    twin_share: float
    twin_share_by_task: float


def is_gain(bits: Difference | None) -> bool:
    return bits is not None and bits["ci"][0] > 0 and bits["delta"] >= LEAST_GAIN
