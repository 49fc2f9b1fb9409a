"""A run's saved results, which grow as each experiment finishes."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import cast

import numpy as np

from edgeprobe.experiments.study import Study
from edgeprobe.graphs.groups import assign_groups, join_entities, twin_share
from edgeprobe.graphs.oracles import ORACLES
from edgeprobe.probes.folds import assign_folds
from edgeprobe.results import files
from edgeprobe.results.estimates import tested
from edgeprobe.results.explorer import ExplorerData, TrajectoryView, trajectory_view
from edgeprobe.results.finding import Grouping
from edgeprobe.results.run import About, ModelRecord, Results
from edgeprobe.results.rungs import findings
from edgeprobe.results.verdicts import verdicts
from edgeprobe.store.layout import GRAPHS, PROBE, RESULTS
from edgeprobe.utils.files import file_sha256, sha256
from edgeprobe.utils.progress import log


class ResultsWriter:
    """New results join those already saved under the same settings."""

    def __init__(self, study: Study) -> None:
        self._study, self._folder, about = study, study.run.folder, _about(study)
        self.analysis = about["analysis"]
        self.results = _starting_results(self._folder, about)
        saved, views = files.read_graphs(self._folder, about), _trajectory_views(study)
        self._graphs = ExplorerData(
            analysis=self.analysis,
            trajectories=views,
            scores=saved["scores"] if saved else {},
            thresholds=saved["thresholds"] if saved else {},
        )
        if "direct" in study.testable_targets:
            study.keep("direct/pooled", study.residual.scores())
        if "transitive" in study.testable_targets:
            study.kept_scores["transitive/pooled"] = study.residual.scores("transitive").values

    @contextmanager
    def entry(self, name: str) -> Iterator[None]:
        """Time the block, which adds to `results`, and then save them."""
        study, about = self._study, self.results["about"]
        log.info("Experiment: %s", name)
        started = time.monotonic()
        yield
        about["seconds"][name] = round(time.monotonic() - started, 1)
        about["solver_notes"].pop(name, None)
        for note, count in (+study.probe.notes).items():
            log.warning("%s: %s: %s", name, note, count)
            about["solver_notes"].setdefault(name, {})[note] = count
        study.probe.notes.clear()
        study.run.save_edges()
        if study.kept_scores:
            self._graphs["scores"] |= {key: s.tolist() for key, s in study.kept_scores.items()}
            self._graphs["thresholds"] |= {
                k: cuts.tolist() for k, cuts in study.kept_thresholds.items()
            }
            study.kept_scores.clear()
            files.write_json(self._folder / GRAPHS, self._graphs, indent=None)
        self.results["finding"] = findings(self.results)
        parts: dict[str, object] = {**self.results, "verdicts": verdicts(self.results)}
        order = dict.fromkeys(("about", "finding", "verdicts", *Results.__annotations__))
        self.results = cast(
            Results, files.as_saved({key: parts[key] for key in order if key in parts})
        )
        _set_aside_stale_probe(self._folder, self.results)
        files.write_json(self._folder / RESULTS, self.results)


def _trajectory_views(study: Study) -> list[TrajectoryView]:
    """Return the explorer's view of each trajectory that has a pair, in the table's order."""
    table, views = study.table, []
    pairs = np.column_stack([table.i, table.j, table.hops])
    for rows in table.by_trajectory():
        n = table.trajectory[rows[0]]
        views.append(
            trajectory_view(study.run.trajectories[n], study.data.graphs[n], pairs[rows].tolist())
        )
    return views


def _about(study: Study) -> About:
    manifest, table = study.run.manifest, study.table
    groups = len(np.unique(table.group))
    folds = study.settings.fold_count(groups)
    with_pairs = len(np.unique(table.trajectory))
    unpaired = len(study.run.trajectories) - with_pairs
    captured = [manifest.model.model_dump_json(), manifest.trajectories_sha256]
    captured.append(manifest.tokens_sha256)
    if study.settings.oracle not in ORACLES:  # Its code may change while its name stays.
        captured.append(repr(study.data.graphs))
    kinds = {e.kind for t in study.run.trajectories for e in t.edges or () if e.kind}
    size = {"parameters": manifest.parameters}
    about: About = {
        "format": files.FORMAT,
        "version": files.VERSION,
        "analysis": sha256(json.dumps([*captured, study.settings.model_dump()]).encode())[:12],
        "model": cast(ModelRecord, manifest.model.model_dump() | size),
        "template": manifest.template.model_dump(),
        "inputs": [file.model_dump() for file in manifest.inputs],
        "on_policy": manifest.on_policy,
        "trajectories_sha256": manifest.trajectories_sha256,
        "captured_with": manifest.software,
        "analysed_with": {name: version(name) for name in ("edgeprobe", "torch", "numpy", "scipy")},
        "settings": study.settings.model_dump(mode="json"),
        "pooled_layers": study.pooled_layers,
        "cross_validation": "leave one group out" if folds == groups else f"{folds} grouped folds",
        "grouping": _grouping(study, folds),
        "counts": {
            "trajectories": len(study.run.trajectories),
            "trajectories_with_pairs": with_pairs,
            "groups": groups,
            "calls": manifest.calls,
            "pairs": len(table),
            "direct": int(table.labels("direct").sum()),
            "transitive": int(table.labels("transitive").sum()),
        },
        "tools": sorted(set(table.tools.ravel())),
        "edge_kinds": sorted(kinds),
        "notes": dict(manifest.notes),
        "solver_notes": {},
        "seconds": {},
    }
    if unpaired:
        about["notes"]["trajectories with under two captured calls (they have no pair)"] = unpaired
    return about


def _grouping(study: Study, folds: int) -> Grouping:
    table, trajectories = study.table, study.run.trajectories
    calls, first = np.unique(table.rows, return_index=True)
    texts, pair_of = [study.data.call_texts[row] for row in calls], first // 2
    tasks = assign_groups(trajectories)
    by_entity = study.settings.group_by == "entity"
    return Grouping(
        joined_by=join_entities(trajectories, tasks)[1] if by_entity else [],
        twin_share=twin_share(texts, assign_folds(table.group, folds)[pair_of]),
        twin_share_by_task=twin_share(texts, tasks[table.trajectory[pair_of]]),
    )


def _starting_results(folder: Path, about: About) -> Results:
    """Return the saved results if they had these settings. Others are set aside, not lost."""
    with suppress(files.DamagedResults):
        earlier = files.read_results(folder) if (folder / RESULTS).exists() else None
        if earlier and (before := earlier["about"])["analysis"] == about["analysis"]:
            about["solver_notes"], about["seconds"] = before["solver_notes"], before["seconds"]
            return {**earlier, "about": about}
        if earlier:
            aside = folder / f"results-{sha256(json.dumps(earlier).encode())[:8]}.json"
            files.write_json(aside, earlier)
            log.warning("The saved results had other settings. They are kept as %s", aside)
    _set_aside_stale_probe(folder, fresh := Results(about=about, finding={}, verdicts={}))
    return fresh


def _set_aside_stale_probe(folder: Path, results: Results) -> None:
    """Keep probe.json only while the results describe it."""
    probe, relational = folder / PROBE, tested(results.get("relational"))
    if probe.exists() and not (relational and tested(relational["probe"])):
        aside = folder / f"probe-{file_sha256(probe)[:8]}.json"
        with suppress(FileNotFoundError):
            probe.with_suffix(".safetensors").replace(aside.with_suffix(".safetensors"))
        probe.replace(aside)
        log.warning("The saved probe belongs to other results. It is kept as %s", aside)
