"""What each experiment saves (docs/research/results.md)."""

from typing import Final, NotRequired

from typing_extensions import TypedDict

from edgeprobe.graphs.agreement import Agreement
from edgeprobe.graphs.pairs import Target
from edgeprobe.results.estimates import (
    Compared,
    Difference,
    Interval,
    Measures,
    NotTestable,
    Nulls,
    Paired,
    Powered,
    ProbeScore,
    Score,
    SwapNull,
)
from edgeprobe.results.finding import Contrast, Contrasts, ControlContrasts, ScorerFinding


class ProbeResult(ProbeScore, Powered):
    position_trivial: bool
    pairs: int
    positives: int


class TransitiveResult(ProbeResult):
    direct_minus_transitive: Difference


class Conditional(ProbeScore):
    """A baseline's own score, and how it stands to the residual probe."""

    joint: ProbeScore
    # Joint minus baseline.
    contribution: Difference
    residual_minus_baseline: Difference
    joint_minus_residual: Difference


class BaselineResult(Conditional):
    transitive: Conditional | NotTestable


class ScaffoldResult(BaselineResult):
    flexible: BaselineResult
    # Only in results that an earlier release saved. The ladder has this comparison in bits.
    over_hash: NotRequired[dict[Target, Difference]]


class RandomLabelResult(Nulls):
    transitive: Nulls | NotTestable
    # Of the probe on the residual and position together.
    joint: Nulls | None


class OracleAgreement(Agreement):
    edges: int


class OraclesResult(TypedDict):
    # Each built-in oracle against the run's.
    agreement: list[OracleAgreement]


class Heads(TypedDict):
    # By block and head: the within-tool-pair AUROC of that head's `value` statistic, unfitted.
    within_tool_pair: list[list[float | None]]
    # One head alone. For each inner fold, it is chosen on the others.
    best: Compared
    # How often each was chosen, as "block.head" with blocks from 1 and heads from 0.
    chosen: dict[str, int]
    # The heads whose interval lies above 0.5 once corrected for all heads (Bonferroni).
    above_chance: list[str] | None


class Top1(TypedDict):
    top1: float
    ci: Interval
    over_chance: Difference


class EdgeKind(TypedDict):
    choices: int
    underpowered: bool
    chance: float
    readers: dict[str, Top1]


class HeldOut(TypedDict):
    """With the weights, the threshold and the calibration all taken from other groups."""

    precision: float | None
    recall: float
    brier: float
    brier_of_base_rate: float
    measures: Measures


class ComparedProbe(Compared):
    graph_swap: SwapNull | NotTestable


class RelationalResult(Measures, Powered):
    """The probe on attention."""

    # How many choices each of crossed, crossed_like and top1 rests on.
    counts: dict[str, int]
    random_label: Nulls
    readers: dict[str, ComparedProbe]
    baselines: dict[str, Compared]
    heads: Heads
    kinds: dict[str, EdgeKind] | None
    probe: HeldOut | NotTestable
    notes: dict[str, int]


class BilinearResult(Measures, Powered):
    """The low-rank bilinear probe between outputs' and arguments' residuals."""

    random_label: Nulls
    # The same probe on the "embedding_layer", and the shape with the "text" comparisons.
    baselines: dict[str, Compared]
    over_embedding_layer: Contrast
    kinds: dict[str, EdgeKind] | None


class LayerScore(Score):
    # The paper's Table 4 flips an AUROC under 0.5. No probe earns this value on new data.
    sign_resolved: float
    # It holds for all layers at once (Bonferroni).
    ci_simultaneous: Interval | None


class Layer(TypedDict):
    layer: int
    depth: float
    constant_features: bool
    direct: LayerScore
    transitive: LayerScore | None


class LayersResult(TypedDict):
    profile: list[Layer]


class Ablation(ProbeScore):
    minus_canonical: Difference


class Reversed(Score):
    """The probe trained on [H_i ; H_j] and shown [H_j ; H_i]."""

    minus_forward: Difference


class AblationsResult(TypedDict):
    variants: dict[str, Ablation]
    single_layer: int
    sites: dict[str, Ablation]
    reversed: Reversed


class StratumScore(Score):
    # The scaffold baseline's AUROC on the same pairs.
    scaffold: float


class Stratum(TypedDict):
    name: str
    target: Target
    pairs: int
    positives: int
    score: StratumScore | NotTestable


class StrataResult(TypedDict):
    hops: list[Stratum]
    length: list[Stratum]
    tool_pair: list[Stratum]
    # By target, the tool pairs left out because a class is missing or lies in a single group.
    untestable_tool_pairs: dict[Target, int]


class Alternative(Paired):
    """The shift is the distance to another graph, less the distance to the right one."""

    trajectories: int
    median_distance: float


class Consistency(Paired):
    """P(i → k | i → j, j → k), against as many edges placed at random. One-sided."""

    observed: float
    independent: float


class Decoding(TypedDict):
    # In logits. The median, where each inner fold has its own.
    threshold: float
    precision: float | None
    recall: float
    f1: float
    # A distance is the symmetric difference of two edge sets, taken for each trajectory.
    median_distance: float
    mean_distance: float
    exact_share: float
    scrambled: Alternative
    other_task: Alternative | NotTestable
    consistency: Consistency | NotTestable


class DecodedResult(TypedDict):
    # The paper's: the threshold with the best F1 on the very pairs that it is scored on.
    in_sample: Decoding
    held_out: Decoding | NotTestable
    scaffold_held_out: Decoding | NotTestable
    # The paper's consistency test, which gives each trajectory its own best threshold.
    consistency_per_trajectory: Consistency | NotTestable
    oracle_consistency: Consistency | NotTestable


FAILURE_BASELINES: Final = ("position", "tools", "per_call")


class FailureBaseline(Score):
    edge_minus_this: Difference


class Horizon(Powered):
    trajectories: int
    failed: int
    edge: Score
    position: FailureBaseline
    tools: FailureBaseline
    per_call: FailureBaseline


class EarlyFailureResult(TypedDict):
    without_reward: int
    horizons: dict[str, Horizon | NotTestable]


class UsedLaterResult(Score):
    calls: int
    used: int
    # The call's place in its trajectory and its tool's name.
    baseline: Score
    residual_minus_baseline: Difference


class AgainstLinear(Score):
    # The linear probe on the same folds.
    linear: Score
    mlp_minus_linear: Difference


class MlpResult(AgainstLinear):
    folds: int
    position: AgainstLinear


class RandomInitResult(ProbeScore):
    joint: ProbeScore
    # Joint minus position.
    contribution: Difference
    # The trained model's contribution over position, minus this one's.
    training_gap: Difference
    trained_minus_random: Difference
    transitive: ProbeScore | NotTestable
    all_layers: ProbeScore
    layer_0: ProbeScore
    random_label: Nulls
    # The default relational probe, on the random model's attention.
    relational: Compared | NotTestable | None
    bilinear: Compared | NotTestable | None
    # Each scorer, added to the shape, the hash and itself on random weights.
    ladder: ControlContrasts
    # The same, with the text comparisons in the baseline too.
    ladder_with_text: ControlContrasts


class ScorerResult(Measures, Powered):
    """A user's scorer on direct edges."""

    transitive: ProbeScore | NotTestable
    random_label: Nulls
    probe_minus_this: Difference
    # This scorer minus each baseline that needs no model.
    minus_baselines: dict[str, Difference]
    # These three are None in results that an earlier release saved.
    ladder: Contrasts | NotTestable | None
    # Whether random weights are in the ladder's last two baselines. They are if the run has them.
    has_random_weights: bool | None
    finding: ScorerFinding | None
