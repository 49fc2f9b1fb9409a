"""The `compare` command's work."""

from collections.abc import Sequence
from functools import cache
from itertools import chain, permutations
from pathlib import Path
from typing import cast

from edgeprobe.errors import EdgeprobeError, Untestable
from edgeprobe.experiments.comparison import summaries
from edgeprobe.experiments.comparison.members import (
    Member,
    difference,
    label_difference,
    read_members,
)
from edgeprobe.results.comparison import Comparison, TestedWay, Transfer, UntestedWay
from edgeprobe.results.estimates import attempt
from edgeprobe.results.files import as_saved, write_json
from edgeprobe.settings import Settings
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.identity import Identity
from edgeprobe.store.result_folder import ResultFolder
from edgeprobe.utils.progress import log

COMPARISON = "comparison.json"


def compare_runs(folders: Sequence[Path], out: Path, device: str) -> Comparison:
    members = read_members(folders)
    # A run is known again by its folder, or after a move by its model and logs.
    marks = [[f"{member.model} {member.logs}", str(member.folder.resolve())] for member in members]
    results = ResultFolder(out, COMPARISON, Identity(marks, set(chain(*marks))))

    from edgeprobe.report.comparison import write_comparison

    first, *others = (member.about["settings"] for member in members)
    shared = [key for key in ("site", "C") if all(other[key] == first[key] for other in others)]
    comparison: Comparison = {
        "format": "edgeprobe-comparison",
        "version": 1,
        "settings": {key: first[key] for key in shared},
        "runs": [summaries.describe(member) for member in members],
        "seeds": summaries.seeds(members),
        "depths": summaries.depths(members),
        "models": summaries.models(members),
        "sizes": summaries.sizes(members),
        "trends": list(summaries.trends(members)),
        "kept_apart": list(summaries.kept_apart(members)),
        "transfer": _transfers(members, device),
    }
    with results.saving():
        write_json(out / COMPARISON, comparison)
        write_comparison(out, comparison)
    return comparison


def _transfers(members: Sequence[Member], device: str) -> list[TestedWay | UntestedWay]:
    from edgeprobe.experiments.analysis import open_study
    from edgeprobe.experiments.comparison.transfer import transfer
    from edgeprobe.experiments.study import Study

    @cache
    def study(number: int) -> Study:
        member = members[number]
        try:
            return open_study(
                RunFolder(member.folder), Settings(**member.about["settings"]), device
            )
        except EdgeprobeError as error:
            raise Untestable(f"the residuals of {member.name} cannot be read: {error}") from error

    def between(a: int, b: int) -> Transfer:
        if members[a].model != members[b].model:
            raise Untestable("the models differ, and a probe fits only its own model's residuals")
        both = members[a], members[b]
        if reason := difference(both, ("site", "layers")) or label_difference(both):
            raise Untestable(reason)
        if members[a].logs == members[b].logs:
            raise Untestable("the runs hold the same trajectories")
        log.info("Transfer: %s to %s", members[a].name, members[b].name)
        same = members[a].benchmark == members[b].benchmark
        transferred = transfer(study(a), study(b), same_benchmark=same)
        for note, count in (+study(a).probe.notes).items():
            log.warning("%s: %s", note, count)
        study(a).probe.notes.clear()
        return transferred

    def way(a: int, b: int) -> TestedWay | UntestedWay:
        names = {"source": members[a].name, "target": members[b].name}
        return cast(TestedWay, {**names, **as_saved(attempt(between, a, b))})

    return [way(a, b) for a, b in permutations(range(len(members)), 2)]
