"""The `patch` command's work."""

from collections.abc import Iterable, Sequence
from typing import cast

from edgeprobe.capturing.repeating import check_repeats
from edgeprobe.experiments.analysis import open_study
from edgeprobe.experiments.interventions import patching, steering
from edgeprobe.experiments.interventions.knockout import ranked_heads
from edgeprobe.experiments.interventions.patch_data import PatchData
from edgeprobe.experiments.writer import ResultsWriter
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.recorded import RecordedModel
from edgeprobe.results.estimates import attempt
from edgeprobe.results.files import saved_settings
from edgeprobe.results.interventions import Patching, Untested
from edgeprobe.results.run import Results
from edgeprobe.store.checkpoints import Checkpoints
from edgeprobe.store.folder import RunFolder


def patch_runs(
    runs: Sequence[RunFolder],
    checkpoints: Checkpoints,
    model: ModelChoice,
    oracle: str | None,
    limit: int,
    steering_tasks: int,
    patch_layers: str | Iterable[int] | None,
) -> Results:
    """Run patching and steering, and save the results in the first run's folder."""
    study = open_study(runs[0], saved_settings(runs[0].folder), model.device, checkpoints)
    manifest, settings = study.run.manifest, study.settings.changed(oracle=oracle)
    data = PatchData(runs, settings, study.probe)
    layers = patching.forward_layers(patch_layers, data.blocks)
    recorded = RecordedModel.of_run(manifest, model)
    for run in runs:
        check_repeats(run, recorded.checkpoint, model.device)
    writer = ResultsWriter(study)
    with writer.entry("patching"):
        earlier = writer.results.get("patching")
        others = earlier.pop("other_oracles", {}) if earlier else {}
        if earlier and "oracle" in earlier:
            others[earlier["oracle"]] = earlier
        others.pop(settings.oracle, None)
        tried = attempt(patching.run, data, recorded, limit, layers)
        patching_result = cast(Patching | Untested, tried)
        counts = {"limit": limit, "steering_tasks": steering_tasks}
        patching_result["options"] = {"oracle": settings.oracle, **counts}
        if patch_layers is not None:
            patching_result["options"]["patch_layers"] = ",".join(map(str, layers))
        patching_result["other_oracles"], writer.results["patching"] = others, patching_result
    if steering_tasks:
        with writer.entry("steering"):
            arguments = recorded.engine, recorded.dialect, steering_tasks, settings.seed
            heads = ranked_heads(writer.results)
            writer.results["steering"] = attempt(steering.run, *arguments, checkpoints, heads)
    return writer.results
