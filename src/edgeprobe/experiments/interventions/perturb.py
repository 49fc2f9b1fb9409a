"""The `perturb` command's work."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from edgeprobe.agents.loop import AgentLoop
from edgeprobe.agents.rollout import RolloutOptions, build_loop
from edgeprobe.capturing.corpus import capture_corpus
from edgeprobe.capturing.repeating import check_repeats
from edgeprobe.capturing.sites import Site
from edgeprobe.errors import EdgeprobeError, Untestable
from edgeprobe.experiments.analysis import open_study
from edgeprobe.experiments.interventions import variants
from edgeprobe.experiments.interventions.counterfactual import measure, thresholds_of
from edgeprobe.experiments.interventions.edits import KINDS
from edgeprobe.experiments.study import Study
from edgeprobe.experiments.writer import ResultsWriter
from edgeprobe.logs.corpus import Corpus
from edgeprobe.logs.trajectory import trajectories_sha256
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.recorded import RecordedModel
from edgeprobe.results.estimates import attempt, tested
from edgeprobe.results.files import saved_settings
from edgeprobe.results.interventions import Counterfactual, Counterfactuals, Kind, Untested
from edgeprobe.results.run import MODES, Results
from edgeprobe.store.checkpoints import Checkpoints
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.layout import COUNTERFACTUALS, SHARD_KEYS, SITES
from edgeprobe.utils.files import sha256
from edgeprobe.utils.text import choose, name_of


def perturb_run(
    folder: Path,
    checkpoints: Checkpoints,
    model: ModelChoice,
    options: RolloutOptions | None,
    kinds: Iterable[str],
    limit: int | None,
    site: Site | None,
) -> Results:
    chosen = choose(kinds, KINDS, "perturbation") or KINDS
    if limit is not None and limit < 1:
        raise EdgeprobeError("Nothing to perturb. Give a limit of 1 or more.")
    study = open_study(RunFolder(folder), saved_settings(folder), model.device, checkpoints)
    if study.settings.site not in (*SITES, site and name_of(site, SHARD_KEYS)):
        raise EdgeprobeError(f"Give the function of the site {study.settings.site} with site=.")
    recorded = RecordedModel.of_run(study.run.manifest, model)
    check_repeats(study.run, recorded.checkpoint, model.device)
    loop = _recorded_loop(study, recorded, options) if options else None
    writer = ResultsWriter(study)
    with writer.entry("counterfactual"):
        tried = attempt(_perturb, study, recorded, loop, chosen, limit, site)
        result = cast(Counterfactual | Untested, tried)
        environment = loop.setup.environment if loop else None
        result["options"] = {"live": environment, "kinds": ",".join(chosen), "limit": limit}
        earlier = writer.results.get("counterfactual", {})
        modes = {m: earlier[m] for m in MODES if m in earlier} | {MODES[bool(loop)]: result}
        is_testable = any(map(tested, modes.values()))
        writer.results["counterfactual"] = cast(
            Counterfactuals, modes if is_testable else {**modes, **result}
        )
    return writer.results


def _recorded_loop(study: Study, recorded: RecordedModel, options: RolloutOptions) -> AgentLoop:
    """Rebuild the agent and environment of the run's rollout, and check them against it."""
    setups = [t.rollout.setup if t.rollout else None for t in study.run.trajectories]
    if (setup := setups[0]) is None or any(other != setup for other in setups):
        raise EdgeprobeError(
            "--live needs a run of one `edgeprobe rollout` file, which can be replayed. "
            "Drop it to perturb these logs teacher-forced."
        )
    if setup.agent.revision is None and not options.server:
        raise EdgeprobeError("This rollout's agent was behind a server. Give it with --server.")
    is_same_model = setup.agent.revision == study.run.manifest.model.revision
    agent = replace(
        recorded.choice,
        model=recorded.choice.model if is_same_model else setup.agent.model,
        tokenizer=recorded.choice.tokenizer if is_same_model else None,
        revision=recorded.choice.revision if is_same_model else setup.agent.revision or None,
        dtype=setup.agent.dtype or "auto",
        template=replace(
            recorded.choice.template,
            file=recorded.choice.template.file if is_same_model else None,
            arguments=setup.agent.template_arguments,
        ),
    )
    user_model = setup.user.model if setup.user and setup.user != setup.agent else None
    agent = replace(agent, revision=None) if options.server else agent
    loop = build_loop(replace(options, user_model=user_model), agent, setup.sampling)
    # A local model may have moved to another folder; its revision says which it is.
    names = {"agent": {"model"}, "user": {"model"}}
    ours, theirs = (s.model_dump(exclude=names) for s in (loop.setup, setup))
    if differing := [name for name in theirs if ours[name] != theirs[name]]:
        raise EdgeprobeError(
            f"The rollout had another {differing[0].replace('_sha256', ' file')} "
            f"({theirs[differing[0]]}). Give what `edgeprobe rollout` was given."
        )
    return loop


def _perturb(
    study: Study,
    recorded: RecordedModel,
    loop: AgentLoop | None,
    kinds: Sequence[Kind],
    limit: int | None,
    site: Site | None,
) -> Counterfactual:
    thresholds_of(study)
    clean, notes = study.run.trajectories, Counter[str]()
    with_placebo = choose([*kinds, "none"], KINDS, "perturbation")
    perturbed = variants.teacher_forced(clean, with_placebo, study.settings, limit, notes)
    # Named by its contents, so that a stopped command goes on and another never mixes with it.
    plan = trajectories_sha256(variant.trajectory for variant in perturbed)
    facts = [plan, bool(loop)] + [name_of(site)] * bool(site)
    name = sha256(json.dumps(facts).encode())[:12]
    folder = study.run.folder / COUNTERFACTUALS
    if loop and perturbed:
        perturbed = variants.live(clean, perturbed, loop, folder / f"{name}.jsonl", notes)
        loop.close()
    if not perturbed:
        causes = "; ".join(f"{note}: {count}" for note, count in (+notes).items())
        raise Untestable(f"no trajectory can be perturbed ({causes})")
    corpus = Corpus([variant.trajectory for variant in perturbed])
    capture_corpus(corpus, recorded.choice, folder / name, relational=False, site=site)
    return measure(study, perturbed, RunFolder(folder / name), notes, live=bool(loop), shown=kinds)
