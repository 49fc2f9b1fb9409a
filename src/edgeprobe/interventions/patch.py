"""The `patch` command's work."""

from collections.abc import Sequence
from pathlib import Path

from edgeprobe import store
from edgeprobe.capture.subject import find_subject
from edgeprobe.checkpoints import Checkpoints
from edgeprobe.experiments.estimates import attempt
from edgeprobe.experiments.job import open_study, saved_settings
from edgeprobe.experiments.ledger import Ledger
from edgeprobe.interventions import patching, steering
from edgeprobe.interventions.stock import Stock
from edgeprobe.results import Results


def patch_runs(
    folders: Sequence[Path],
    checkpoints: Checkpoints,
    *,
    oracle: str | None,
    limit: int,
    steering_tasks: int,
    model: str | None,
    chat_template: Path | None,
    device: str,
) -> Results:
    """The results go to the first folder."""
    study = open_study(folders[0], saved_settings(folders[0]), device, checkpoints)
    manifest, settings = study.run._manifest, study.settings.changed(oracle=oracle)
    stock = Stock([study.run, *map(store.open_run, folders[1:])], settings, study.probe)
    subject = find_subject(manifest.model, manifest.template, model, chat_template, device)
    ledger = Ledger(study)
    with ledger.entry("patching"):
        earlier = dict(ledger.results.get("patching", {}))
        others = earlier.pop("other_oracles", {}) | (
            {earlier["oracle"]: earlier} if "oracle" in earlier else {}
        )
        others.pop(settings.oracle, None)
        found = attempt(patching.run, stock, subject, limit).model_dump(mode="json")
        found["options"] = {
            "oracle": settings.oracle,
            "limit": limit,
            "steering_tasks": steering_tasks,
        }
        ledger.results["patching"] = found | {"other_oracles": others}
    if steering_tasks:
        with ledger.entry("steering"):
            arguments = subject.cursor, subject.dialect, manifest.model.blocks
            ledger.results["steering"] = attempt(
                steering.run, *arguments, steering_tasks, settings.seed, checkpoints
            ).model_dump(mode="json")
    return ledger.results
