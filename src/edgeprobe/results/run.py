"""The shape of `results.json`, and the look-ups that the report and the experiments share."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from edgeprobe.graphs.agreement import Agreement
from edgeprobe.graphs.pairs import Target
from edgeprobe.results import questions
from edgeprobe.results.estimates import NotTestable, Null, Nulls, Verdict, tested
from edgeprobe.results.finding import (
    EmbeddingResult,
    Grouping,
    LadderResult,
    ScorerFinding,
    ScorerName,
)
from edgeprobe.results.interventions import (
    Counterfactual,
    Counterfactuals,
    Patching,
    Steering,
    Untested,
)


class ModelRecord(TypedDict):
    name: str
    revision: str
    dtype: str
    blocks: int
    width: int
    context_length: int | None
    parameters: int | None
    adapter: NotRequired[dict[str, str]]
    quantization: NotRequired[str]


class Counts(TypedDict):
    trajectories: int
    trajectories_with_pairs: int
    groups: int
    calls: int
    pairs: int
    direct: int
    transitive: int


class About(TypedDict):
    format: str
    version: int
    # Results with the same value here may stand side by side in one file.
    analysis: str
    model: ModelRecord
    # The fields of a TemplateInfo, of InputFiles and of Settings.
    template: dict[str, Any]
    inputs: list[dict[str, Any]]
    settings: dict[str, Any]
    on_policy: bool
    trajectories_sha256: str
    captured_with: dict[str, str]
    analysed_with: dict[str, str]
    pooled_layers: list[int]
    cross_validation: str
    grouping: Grouping | None
    counts: Counts
    tools: list[str]
    edge_kinds: list[str]
    notes: dict[str, int]
    solver_notes: dict[str, dict[str, int]]
    seconds: dict[str, float]


class Headline(TypedDict, total=False):
    direct: questions.ProbeResult | NotTestable
    transitive: questions.TransitiveResult | NotTestable
    position: questions.BaselineResult | NotTestable
    scaffold: questions.ScaffoldResult | NotTestable
    surface: questions.BaselineResult | NotTestable
    random_label: questions.RandomLabelResult | NotTestable


class TypedOracleResult(Headline):
    agreement: Agreement
    same_label_share: float


class Experiments(Headline, total=False):
    """In the order that they run: the headline first, and last those that need a model."""

    relational: questions.RelationalResult | NotTestable
    bilinear: questions.BilinearResult | NotTestable
    ladder: LadderResult | NotTestable
    oracles: questions.OraclesResult | NotTestable
    layers: questions.LayersResult | NotTestable
    ablations: questions.AblationsResult | NotTestable
    strata: questions.StrataResult | NotTestable
    decoded: questions.DecodedResult | NotTestable
    typed_oracle: TypedOracleResult | NotTestable
    early_failure: questions.EarlyFailureResult | NotTestable
    used_later: questions.UsedLaterResult | NotTestable
    mlp: questions.MlpResult | NotTestable
    embedding: EmbeddingResult | NotTestable
    random_init: questions.RandomInitResult | NotTestable


class Results(Experiments):
    about: About
    finding: dict[ScorerName, ScorerFinding]
    verdicts: dict[str, Verdict]
    counterfactual: NotRequired[Counterfactuals]
    patching: NotRequired[Patching | Untested]
    steering: NotRequired[Steering | NotTestable]
    # The user's own scorers and experiments, by name.
    scorers: NotRequired[dict[str, questions.ScorerResult]]
    custom: NotRequired[dict[str, Mapping[str, Any]]]


EXPERIMENTS = tuple(Experiments.__annotations__)
BASELINES = ("position", "scaffold", "flexible scaffold", "surface form")
MODES: tuple[Literal["teacher_forced", "live"], ...] = ("teacher_forced", "live")


def probe_of(results: Headline, target: Target) -> questions.ProbeResult | None:
    return tested(results.get("direct") if target == "direct" else results.get("transitive"))


def baselines_of(results: Headline, target: Target) -> dict[str, questions.Conditional]:
    """Return the tested baselines. Each one's transitive results lie inside its direct ones."""
    scaffold = tested(results.get("scaffold"))
    flexible = scaffold["flexible"] if scaffold else None
    direct = tested(results.get("position")), scaffold, flexible, tested(results.get("surface"))
    for_target = (b if target == "direct" or not b else tested(b["transitive"]) for b in direct)
    return {
        name: baseline for name, baseline in zip(BASELINES, for_target, strict=True) if baseline
    }


def nulls_of(results: Headline, target: Target) -> dict[str, Null]:
    nulls = tested(results.get("random_label"))
    return each_null(nulls if target == "direct" or not nulls else tested(nulls["transitive"]))


def each_null(nulls: Nulls | None) -> dict[str, Null]:
    by_name: Any = nulls or {}
    keys = ("graph_swap", "within_tool_pair", "uniform")
    return {key: by_name[key] for key in keys if tested(by_name.get(key))}


def interventions_of(results: Results) -> dict[str, Counterfactual | Patching | Steering]:
    """Return the tested interventions, by their paths in the file."""
    modes = results.get("counterfactual", {})
    parts: dict[str, Counterfactual | Patching | Steering | NotTestable | None] = {
        **{f"counterfactual.{mode}": modes.get(mode) for mode in MODES},
        **{"patching": results.get("patching"), "steering": results.get("steering")},
    }
    return {path: kept for path, part in parts.items() if (kept := tested(part))}
