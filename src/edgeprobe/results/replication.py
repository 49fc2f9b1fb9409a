"""What `replicate` returns and saves (docs/paper.md)."""

from typing import Literal

from typing_extensions import TypedDict

from edgeprobe.results.estimates import Interval
from edgeprobe.results.finding import ScorerFinding

Answer = Literal["held", "did not hold", "cannot tell"]


class Estimate(TypedDict):
    value: float
    ci: Interval | None


class Line(TypedDict):
    """One figure: the paper's, and ours under its settings and under the stricter ones."""

    key: str
    label: str
    # A format specification, such as "+.3f", or "count".
    form: str
    paper: Estimate | None
    ours: Estimate | None
    strict: Estimate | None
    # Why one of ours is missing, or must not be relied on.
    remark: str


class Exhibit(TypedDict):
    """One of the paper's tables, or the figures of one of its sections."""

    name: str
    title: str
    note: str
    # Whether `strict` is another analysis, or else the same one with a control taken off.
    has_strict_analysis: bool
    lines: list[Line]


class Scores(TypedDict):
    """A row of the paper's Table 2. Position and the gain are on transitive-only edges."""

    direct: Estimate | None
    transitive: Estimate | None
    position: Estimate | None
    gain: Estimate | None
    groups: int
    site: str
    oracle: str
    guards: list[str]


class Finding(ScorerFinding):
    # The gain over position, tool names and lengths, in bits per pair.
    bits: Estimate | None


class BenchmarkRow(TypedDict):
    name: str
    title: str
    paper: Scores | None
    ours: Scores | None
    strict: Scores | None
    # By scorer, under the stricter settings.
    finding: dict[str, Finding]
    # Why figures are missing, with the remedy.
    reason: str | None


class Test(TypedDict):
    what: str
    answer: Answer
    evidence: str


class Outcome(TypedDict):
    answer: Answer
    tests: list[Test]


class Claim(TypedDict):
    claim: str
    rule: str
    ours: Outcome
    strict: Outcome


class RunRecord(TypedDict):
    # Relative to the replication's folder.
    folder: str
    benchmark: str
    model: str
    parameters: int | None
    is_second_model: bool
    # None for a recorded run of another agent.
    seed: int | None
    # Whether the probed tokens are the very ones that the model wrote.
    on_policy: bool
    trajectories: int
    inputs: list[str]
    notes: dict[str, int]


class Departure(TypedDict):
    """One way in which what was run differs from the paper's setting."""

    what: str
    here: str
    paper: str


class Replication(TypedDict):
    format: str
    version: int
    recipe: str
    about: str
    # The benchmark that all but Table 2 is taken from.
    main: str
    # The fields of `Settings`, by "paper" and "strict".
    settings: dict[str, dict[str, object]]
    differences: list[Departure]
    choices: list[str]
    claims: list[Claim]
    # How tests are judged, and how they add up to a claim's answer.
    rule: str
    benchmarks: list[BenchmarkRow]
    exhibits: list[Exhibit]
    runs: list[RunRecord]
    # By the step's name: why it is not done.
    undone: dict[str, str]


class StepCost(TypedDict):
    step: str
    # "done", "to do", or why it cannot start.
    state: str
    tokens: int | None
    memory_bytes: int | None
    disk_bytes: int | None
    # Whether the figures rest on a guess, and not on tokens that were counted.
    is_estimate: bool
