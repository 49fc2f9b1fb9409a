"""The parts that results are made of. Every estimate travels with its bounds."""

from collections.abc import Callable, Sequence
from typing import Literal, NotRequired, TypeVar, cast

from typing_extensions import TypedDict

from edgeprobe.errors import Untestable
from edgeprobe.utils.numbers import estimate_text

T = TypeVar("T")
# The level of every test. Intervals hold the rest, 95%.
LEVEL = 0.05
# The low end and the high end.
Interval = Sequence[float]


class NotTestable(TypedDict):
    status: Literal["not testable"]
    reason: str


class Powered(TypedDict):
    status: Literal["ok", "underpowered"]
    reason: str | None


class Mean(TypedDict):
    mean: float
    ci: Interval
    # Where layers are scanned: an interval that holds for all of them at once (Bonferroni).
    ci_simultaneous: NotRequired[Interval]


class Score(TypedDict):
    auroc: float
    ci: Interval
    # The paper's interval: BCa with no allowance for what the folds share.
    ci_paper: Interval


class Difference(TypedDict):
    delta: float
    ci: Interval
    ci_paper: Interval
    # The paper's P(Δ ≤ 0), on the resamples behind `ci_paper`.
    p_not_positive: float
    # Two-sided, by inverting `ci`: it is 0.05 or less just when `ci` excludes zero.
    p: float | None


class ProbeScore(Score):
    # None where no tool pair has both classes.
    within_tool_pair: float | None
    within_tool_pair_ci: Interval | None
    constant_features: bool


class Measures(Score):
    """Each is None where the graphs offer no such choice."""

    within_tool_pair: float | None
    within_tool_pair_ci: Interval | None
    crossed: float | None
    crossed_ci: Interval | None
    # Of the sets whose sources share a tool, and whose targets do.
    crossed_like: float | None
    crossed_like_ci: Interval | None
    top1: float | None
    top1_ci: Interval | None


class Compared(Measures):
    # The attention probe, or under `bilinear` that probe, minus this one, by measure.
    lead: dict[str, Difference]


class Paired(TypedDict):
    groups: int
    mean_shift: float
    # The mean shift over its standard deviation. None where all groups shift by one amount, not 0.
    cohens_d: float | None
    wilcoxon_p: float


class Effect(Paired):
    # By the paper's approximate standard error, over groups.
    cohens_d_ci: tuple[float, float] | None


class Null(TypedDict):
    observed: float
    mean: float
    sd: float
    max: float
    p: float
    permutations: int
    aurocs: list[float]


class SwapNull(Null):
    """`observed` is taken on the trajectories that take part: one from each group."""

    trajectories: int
    without_partner: int


class Nulls(TypedDict):
    # The paper's. It rejects too often, so no verdict rests on it.
    uniform: NotRequired[Null]
    within_tool_pair: NotRequired[Null]
    graph_swap: SwapNull | NotTestable


class Verdict(TypedDict):
    question: str
    # "yes", "no", "underpowered", "not testable", or "incomplete" where a control was not run.
    answer: str
    sentence: str


def attempt(compute: Callable[..., T], *arguments: object) -> T | NotTestable:
    try:
        return compute(*arguments)
    except Untestable as reason:
        return NotTestable(status="not testable", reason=str(reason))


def tested(result: T | NotTestable | None) -> T | None:
    """Return a result, or None if it was not run or is not testable."""
    is_untested = isinstance(result, dict) and result.get("status") == "not testable"
    return None if is_untested else cast(T, result)


def gap_text(difference: Difference) -> str:
    return estimate_text(difference["delta"], difference["ci"], "+.3f")


def powered(lack: str | None) -> Powered:
    return Powered(status="underpowered" if lack else "ok", reason=lack)
