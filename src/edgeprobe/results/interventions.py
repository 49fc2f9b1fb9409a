"""What `perturb` and `patch` save (docs/research/interventions.md)."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from edgeprobe.results.estimates import Effect, Mean, NotTestable, Verdict

# `none` changes nothing, and so measures the noise of doing it all again.
Kind = Literal["none", "swap", "flip", "replace", "empty"]
VALUE_KINDS: tuple[Kind, ...] = ("swap", "flip", "replace")
# The model names its own right payment, its own other one, one of the donor's, or none of them.
SteeringOutcome = Literal["stayed", "moved", "copied", "other"]


class Intervention(TypedDict, total=False):
    # The command's, so that the report can say how to repeat it.
    options: dict[str, str | int | None]


class Untested(NotTestable, Intervention, total=False):
    oracle: str
    pairs: int
    other_oracles: dict[str, "Patching | Untested"]


class Audit(TypedDict):
    trajectories: int
    clean: int
    perturbed: int
    # The paper's test, which ignores that both runs have the same tasks.
    fisher_p: float
    mcnemar_p: float | None


class Perturbation(TypedDict):
    """Each effect is less that of the unchanged output on the same trajectory."""

    trajectories: int
    # The perturbations that changed a value which the clean run uses later.
    effective_n: int
    # The change in the decoded graph's distance from the oracle's.
    oracle_distance: Effect
    # The distance between the clean and the perturbed decoded graph.
    plan_shift: Effect
    # The paper's measure. Rounding alone makes it positive, as nothing is taken off.
    plan_shift_paper: Effect
    share_moved: float
    mean_logit_shift: float
    drift_auroc: float
    # The trajectories whose later calls differ from the clean ones.
    replanned: int
    reward: Audit | NotTestable
    clean_distances: list[int]
    perturbed_distances: list[int]


class Example(TypedDict):
    id: str
    kind: Kind
    call: int
    tools: list[str]
    pairs: list[tuple[int, int]]
    oracle: list[bool]
    clean: list[bool]
    perturbed: list[bool]


class Counterfactual(Intervention):
    status: str
    kinds: dict[Kind, Perturbation | NotTestable]
    # The emptied output's plan shift less each value corruption's, on the same trajectories.
    structure_minus_value: dict[Kind, Effect | NotTestable]
    examples: list[Example]
    notes: dict[str, int]
    verdict: Verdict


class Counterfactuals(Intervention, total=False):
    teacher_forced: Counterfactual | Untested
    live: Counterfactual | Untested
    # Only where neither is testable.
    status: Literal["not testable"]
    reason: str


class Shift(TypedDict):
    """Positive is toward the donor's label, for the control donor too."""

    layer: int
    # In the probe's probability, and in its logit.
    donor: Mean
    donor_logit: Mean
    share_toward_donor: float
    # None with too few control donors.
    control: Mean | None
    beyond_control: Mean | None


class Behaviour(TypedDict):
    layer: int
    # The pairs in which the greedy call changes, and those in which it then has the donor's edge.
    moved: int
    moved_by_control: int
    moved_toward_donor: int | None
    # Negative where the donor's call has become more likely.
    delta_nll: Mean
    delta_nll_control: Mean | None


class Forward(TypedDict):
    pairs: int
    tasks: int
    # The patched layers that can reach the probe: those below its deepest pooled one.
    layers: list[Shift]
    behaviour: list[Behaviour]
    # The largest change, in any residual or NLL, when a call gets its own vector back.
    self_patch: float


class Patching(Intervention):
    status: str
    oracle: str
    runs: int
    pairs: int
    patched: int
    tasks: int
    with_control: int
    feature: list[Shift]
    forward: Forward | NotTestable
    other_oracles: NotRequired[dict[str, "Patching | Untested"]]
    notes: dict[str, int]
    verdict: Verdict


class SteeringCell(TypedDict):
    span: str
    layers: tuple[int, int]
    donor: dict[SteeringOutcome, int]
    control: dict[SteeringOutcome, int]
    # The mean change in the logit of the recipient's other payment over its right one.
    margin: float
    margin_control: float


class Confirmed(TypedDict):
    """The map's best cell, on further tasks. Each p is McNemar's, against the donor's patch."""

    span: str
    layers: tuple[int, int]
    tasks: int
    moved: int
    moved_by_control: int
    p: float
    # By a random direction with the norm of the donor's change, at each token and layer.
    moved_by_random: NotRequired[int]
    p_random: NotRequired[float]


class Knockout(TypedDict):
    """The heads that best name the source, set to zero while the call is written."""

    # Best first, as "block.head" with blocks from 1 and heads from 0. `head_name` shows one.
    heads: list[str]
    tasks: int
    # The tasks in which the model then names the wrong value; and with as many random heads.
    wrong: int
    wrong_with_random: int
    # McNemar's, corrected for the sizes of knock-out that are tried (Bonferroni).
    p: float
    # The change in the right value's logit over the other source's; and that less the random one's.
    margin: Mean
    margin_beyond_random: Mean


class Steering(TypedDict):
    status: str
    tasks: int
    notes: dict[str, int]
    cells: list[SteeringCell]
    confirmed: Confirmed
    knockouts: list[Knockout] | NotTestable
    verdict: Verdict
