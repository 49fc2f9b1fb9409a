"""The analysis stage: run experiments on a stored run, and save what they find."""

from collections.abc import Sequence
from typing import cast

from numpy.typing import ArrayLike

from edgeprobe.errors import BadArgument, EdgeprobeError
from edgeprobe.experiments.controls import (
    conditional,
    embedding,
    ladder,
    oracles,
    random_init,
    random_label,
    typed_oracle,
)
from edgeprobe.experiments.questions import (
    ablations,
    bilinear,
    decoded,
    direct,
    early_failure,
    layers,
    mlp,
    own_scorer,
    relational,
    strata,
    used_later,
)
from edgeprobe.experiments.study import Experiment, Study
from edgeprobe.experiments.writer import ResultsWriter
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.probes.scorer import Scorer
from edgeprobe.results.estimates import attempt
from edgeprobe.results.files import as_saved
from edgeprobe.results.questions import ScorerResult
from edgeprobe.results.run import EXPERIMENTS, Results
from edgeprobe.settings import Settings
from edgeprobe.store.checkpoints import Checkpoints
from edgeprobe.store.folder import RunFolder
from edgeprobe.utils.devices import solver_device
from edgeprobe.utils.progress import log
from edgeprobe.utils.text import name_of

REGISTRY: dict[str, Experiment] = {
    "direct": direct.run,
    "transitive": direct.transitive,
    "position": conditional.position,
    "scaffold": conditional.scaffold,
    "surface": conditional.surface,
    "random_label": random_label.run,
    "relational": relational.run,
    "bilinear": bilinear.run,
    "ladder": ladder.run,
    "oracles": oracles.run,
    "layers": layers.run,
    "ablations": ablations.run,
    "strata": strata.run,
    "decoded": decoded.run,
    "typed_oracle": typed_oracle.run,
    "early_failure": early_failure.run,
    "used_later": used_later.run,
    "mlp": mlp.run,
    "embedding": embedding.run,
    "random_init": random_init.run,
}


def analyze_study(study: Study, names: Sequence[str], own: Sequence[Experiment] = ()) -> Results:
    writer, checkpoints = ResultsWriter(study), study.probe.checkpoints
    for name in names:
        finished = checkpoints.key("experiment", writer.analysis, name)
        if finished in checkpoints and name in writer.results:
            log.info("Experiment: %s is already stored", name)
            continue
        with writer.entry(name):
            cast(dict[str, object], writer.results)[name] = attempt(REGISTRY[name], study)
        checkpoints.mark(finished)
    for experiment in own:
        with writer.entry(name := name_of(experiment, EXPERIMENTS)):
            result = attempt(experiment, study)
            try:
                saved = as_saved({**result})
            except (TypeError, AttributeError) as error:
                raise BadArgument(
                    f"The experiment {name} must return a dict of JSON values."
                ) from error
            writer.results.setdefault("custom", {})[name] = saved
    return writer.results


def add_scorer(
    study: Study, scorer: Scorer, features: str | ArrayLike, name: str, permutations: int | None
) -> ScorerResult:
    with (writer := ResultsWriter(study)).entry(name):
        result = own_scorer.run(study, scorer, features, name, permutations)
        writer.results.setdefault("scorers", {})[name] = result
    return as_saved(result)


def open_study(
    run: RunFolder,
    settings: Settings,
    device: str,
    checkpoints: Checkpoints | None = None,
    scheduler: str | None = None,
) -> Study:
    check_whole(run)
    probe = LinearProbe(settings.C, solver_device(device), checkpoints=checkpoints or Checkpoints())
    return Study(run, settings, probe, device, scheduler)


def check_whole(run: RunFolder) -> None:
    if part := run.manifest.part:
        raise EdgeprobeError(
            f"{run.folder} is only part {part} of a run. Join the parts with `edgeprobe merge`."
        )
    if not run.finished:
        raise EdgeprobeError(
            f"The capture in {run.folder} is unfinished ({len(run.call_numbers)} of "
            f"{run.manifest.calls} calls). Start the same `edgeprobe run` or `capture` again."
        )
