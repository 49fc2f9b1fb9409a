"""What `compare` returns and saves (docs/research/results.md)."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from edgeprobe.results import estimates
from edgeprobe.results.estimates import Verdict
from edgeprobe.results.finding import ScorerFinding


class Transferred(estimates.Score):
    residual_minus_this: estimates.Difference


class AttentionTransfer(estimates.Measures):
    """The default relational probe."""

    baselines: dict[str, estimates.Compared]


class Transfer(estimates.Score):
    underpowered: bool
    within_tool_pair: float | None
    # Groups with trajectories in both runs. Each is scored by a probe trained without it.
    shared_groups: int
    # Trained on the source too.
    baselines: dict[str, Transferred]
    attention: AttentionTransfer | estimates.NotTestable


class Way(TypedDict):
    source: str
    target: str


class TestedWay(Way, Transfer): ...


class UntestedWay(Way, estimates.NotTestable): ...


class Auroc(TypedDict):
    auroc: float
    ci: estimates.Interval


class RunSummary(TypedDict):
    """A row of the paper's Table 2. Position and its gap are on the transitive labels."""

    name: str
    model: str
    benchmark: str
    oracle: str
    # Its oracle, site, grouping, folds, C and layers, in words.
    choices: dict[str, str]
    groups: int
    direct: Auroc | None
    transitive: Auroc | None
    position: Auroc | None
    residual_minus_position: estimates.Difference | None
    strongest_baseline: str | None
    residual_minus_strongest: estimates.Difference | None
    guards: list[str]
    verdict: Verdict | None
    finding: ScorerFinding


Spread = dict[Literal["mean", "sd"], float] | None


class Seeds(TypedDict):
    runs: list[str]
    direct: Spread
    transitive: Spread
    position: Spread
    residual_minus_position: Spread


class Depth(TypedDict):
    layer: int
    depth: float
    direct: Auroc | None
    transitive: Auroc | None


class Depths(TypedDict):
    name: str
    profile: list[Depth]
    # The layers at the paper's seven depths.
    matched: dict[str, int]


class BothProbes(TypedDict):
    name: str
    attention: estimates.Measures
    paper: estimates.Compared


class Sized(TypedDict):
    name: str
    parameters: int
    direct: Auroc | None
    # By scorer: the gain over position, tool names and lengths, in bits per pair.
    bits: dict[str, estimates.Difference]


class KeptApart(TypedDict):
    part: Literal["seeds", "models", "sizes"]
    runs: list[str]
    reason: str


class Trend(TypedDict):
    model: str
    benchmarks: int
    status: Literal["descriptive", "not testable"]
    spearman: NotRequired[float]
    reason: NotRequired[str]


class Comparison(TypedDict):
    format: str
    version: int
    # The site and C, where all runs have the same.
    settings: dict[str, str | float]
    runs: list[RunSummary]
    seeds: list[Seeds]
    depths: list[Depths]
    models: list[list[BothProbes]]
    sizes: list[list[Sized]]
    trends: list[Trend]
    kept_apart: list[KeptApart]
    transfer: list[TestedWay | UntestedWay]
