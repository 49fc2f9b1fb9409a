"""The `perturb` command's work."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from edgeprobe import store
from edgeprobe.agents.job import Stage, assemble
from edgeprobe.agents.loop import Cast
from edgeprobe.capture.job import capture_corpus
from edgeprobe.capture.subject import Subject, find_subject
from edgeprobe.checkpoints import Checkpoints
from edgeprobe.errors import EdgeprobeError
from edgeprobe.experiments.estimates import Untestable, attempt
from edgeprobe.experiments.job import open_study, saved_settings
from edgeprobe.experiments.ledger import Ledger
from edgeprobe.experiments.study import Study
from edgeprobe.files import sha256
from edgeprobe.interventions import variants
from edgeprobe.interventions.counterfactual import Counterfactual, measure, thresholds_of
from edgeprobe.interventions.edits import KINDS, Kind
from edgeprobe.readers import Corpus
from edgeprobe.results import Results, find
from edgeprobe.trajectory import to_json_lines

MODES = ("teacher_forced", "live")


def perturb_run(
    folder: Path,
    checkpoints: Checkpoints,
    *,
    stage: Stage | None,
    kinds: Iterable[str],
    limit: int | None,
    model: str | None,
    chat_template: Path | None,
    device: str,
) -> Results:
    chosen = _kinds(kinds)
    if limit is not None and limit < 1:
        raise EdgeprobeError("Nothing to perturb. Give a limit of 1 or more.")
    study = open_study(folder, saved_settings(folder), device, checkpoints)
    manifest = study.run._manifest
    subject = find_subject(manifest.model, manifest.template, model, chat_template, device)
    cast = _recast(study, subject, stage) if stage else None
    ledger = Ledger(study)
    with ledger.entry("counterfactual"):
        found = attempt(_perturb, study, subject, cast, chosen, limit).model_dump(mode="json")
        environment = cast.setup.environment if cast else None
        found["options"] = {"live": environment, "kinds": ",".join(chosen), "limit": limit}
        earlier = ledger.results.get("counterfactual", {})
        modes = {m: earlier[m] for m in MODES if m in earlier} | {MODES[bool(cast)]: found}
        is_testable = any(find(modes, mode) for mode in modes)
        ledger.results["counterfactual"] = modes if is_testable else modes | found
    return ledger.results


def _kinds(given: Iterable[str]) -> list[Kind]:
    text = given if isinstance(given, str) else ",".join(given)
    names = {name.strip() for name in text.split(",")} - {""}
    if unknown := names - set(KINDS):
        raise EdgeprobeError(
            f"There is no perturbation {min(unknown)!r}. Choose from {', '.join(KINDS)}."
        )
    return [kind for kind in KINDS if kind in (names or KINDS)]


def _recast(study: Study, subject: Subject, stage: Stage) -> Cast:
    """The agent and environment of the run's rollout, which must be the ones recorded."""
    setups = [t.rollout.setup if t.rollout else None for t in study.run.trajectories]
    if (setup := setups[0]) is None or any(other != setup for other in setups):
        raise EdgeprobeError(
            "--live needs a run of one `edgeprobe rollout` file, which can be replayed. "
            "Drop it to perturb these logs teacher-forced."
        )
    if setup.agent.revision is None and not stage.server:
        raise EdgeprobeError("This rollout's agent was behind a server. Give it with --server.")
    is_subject = setup.agent.revision == study.run._manifest.model.revision
    agent = replace(
        subject.choice,
        name=subject.choice.name if is_subject else setup.agent.model,
        dtype=setup.agent.dtype or "auto",
        template=replace(
            subject.choice.template,
            file=subject.choice.template.file if is_subject else None,
            arguments=setup.agent.template_arguments,
        ),
    )
    user_model = setup.user.model if setup.user and setup.user != setup.agent else None
    cast = assemble(replace(stage, user_model=user_model), agent, setup.sampling)
    # A local model may have moved to another folder; its revision says which it is.
    names = {"agent": {"model"}, "user": {"model"}}
    ours, recorded = (s.model_dump(exclude=names) for s in (cast.setup, setup))
    if differing := [name for name in recorded if ours[name] != recorded[name]]:
        raise EdgeprobeError(
            f"The rollout had another {differing[0].replace('_sha256', ' file')} "
            f"({recorded[differing[0]]}). Give what `edgeprobe rollout` was given."
        )
    return cast


def _perturb(
    study: Study, subject: Subject, cast: Cast | None, kinds: Sequence[Kind], limit: int | None
) -> Counterfactual:
    thresholds_of(study)
    clean, notes = study.run.trajectories, Counter[str]()
    found = variants.teacher_forced(clean, kinds, study.settings, limit, notes)
    # Named by its contents, so that a stopped command goes on and another never mixes with it.
    plan = to_json_lines((variant.trajectory for variant in found), origins=False)
    name = sha256(json.dumps([sha256(plan), bool(cast)]).encode())[:12]
    home = study.run.folder / store.COUNTERFACTUALS
    if cast and found:
        found = variants.live(clean, found, cast, home / f"{name}.jsonl", notes)
        cast.release()
    if not found:
        causes = "; ".join(f"{note}: {count}" for note, count in (+notes).items())
        raise Untestable(f"no trajectory can be perturbed ({causes})")
    capture_corpus(
        Corpus([v.trajectory for v in found]), subject.choice, home / name, relational=False
    )
    return measure(study, found, store.open_run(home / name), notes, live=bool(cast))
