"""The keyword options of `run`, `analyze` and `rollout`, for editors and type checkers."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.oracles import CAUSAL, ORACLES, Oracle
from edgeprobe.results.run import EXPERIMENTS
from edgeprobe.settings import Settings
from edgeprobe.store.layout import SHARD_KEYS
from edgeprobe.utils.text import choose, name_of

if TYPE_CHECKING:
    from edgeprobe.capturing.sites import Site
    from edgeprobe.experiments.study import Experiment


class AnalysisOptions(TypedDict, total=False):
    """The options of `run` and `analyze`, as docs/usage.md lists them. None keeps a default."""

    oracle: str | Oracle | None
    id_keys: str | Sequence[str] | None
    site: "str | Site | None"
    layers: str | Sequence[int] | None
    group_by: str | None
    folds: int | str | None
    mlp_folds: int | None
    C: float | None
    permutations: int | None
    resamples: int | None
    seed: int | None
    only: Iterable[str]
    skip: Iterable[str]
    experiments: "Sequence[Experiment]"
    scheduler: str | None


class SamplingOptions(TypedDict, total=False):
    """How `rollout` draws the agent's tokens, as docs/agents.md lists them."""

    temperature: float
    top_p: float
    top_k: int
    max_new_tokens: int
    max_turns: int
    seed: int


def settings_with(settings: Settings, options: AnalysisOptions) -> Settings:
    """Apply the options. A user's oracle or site is recorded by its name."""
    given = {
        k: v for k, v in options.items() if k not in ("only", "skip", "experiments", "scheduler")
    }
    for key, taken in (("oracle", (*ORACLES, CAUSAL)), ("site", SHARD_KEYS)):
        if callable(own := given.get(key)):
            given[key] = name_of(own, taken)
    return settings.changed(**given)


def chosen_experiments(options: AnalysisOptions) -> list[str]:
    only, skip = (
        choose(given, EXPERIMENTS, "experiment")
        for given in (options.get("only"), options.get("skip"))
    )
    if not (chosen := [name for name in only or EXPERIMENTS if name not in skip]):
        raise EdgeprobeError("--only and --skip leave no experiment to run. Drop one of them.")
    return chosen
