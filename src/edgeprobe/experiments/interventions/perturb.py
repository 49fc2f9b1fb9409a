"""The `perturb` command's work."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import cast

from edgeprobe.agents.players import Cast, LocalPlayers
from edgeprobe.agents.rollout import RolloutOptions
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
    concurrency: int | None,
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
    players = _recorded_players(study, recorded, options, concurrency) if options else None
    writer = ResultsWriter(study)
    with writer.entry("counterfactual"):
        tried = attempt(_perturb, study, recorded, players, chosen, limit, site)
        result = cast(Counterfactual | Untested, tried)
        environment = players.setup.environment if players else None
        result["options"] = {"live": environment, "kinds": ",".join(chosen), "limit": limit}
        earlier = writer.results.get("counterfactual", {})
        modes = {m: earlier[m] for m in MODES if m in earlier} | {MODES[bool(players)]: result}
        is_testable = any(map(tested, modes.values()))
        writer.results["counterfactual"] = cast(
            Counterfactuals, modes if is_testable else {**modes, **result}
        )
    return writer.results


def _recorded_players(
    study: Study, recorded: RecordedModel, options: RolloutOptions, concurrency: int | None
) -> LocalPlayers:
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
    options = replace(options, user_model=user_model)
    players = Cast(options, agent, setup.sampling, concurrency).players()
    # A local model may have moved to another folder; its revision says which it is.
    names = {"agent": {"model"}, "user": {"model"}}
    ours, theirs = (s.model_dump(exclude=names) for s in (players.setup, setup))
    if differing := [name for name in theirs if ours[name] != theirs[name]]:
        raise EdgeprobeError(
            f"The rollout had another {differing[0].replace('_sha256', ' file')} "
            f"({theirs[differing[0]]}). Give what `edgeprobe rollout` was given."
        )
    return players


def _perturb(
    study: Study,
    recorded: RecordedModel,
    players: LocalPlayers | None,
    kinds: Sequence[Kind],
    limit: int | None,
    site: Site | None,
) -> Counterfactual:
    thresholds_of(study)
    clean, notes = study.run.trajectories, Counter[str]()
    with_placebo = choose([*kinds, "none"], KINDS, "perturbation")
    perturbed = variants.teacher_forced(clean, with_placebo, study.settings, limit, notes)
    parent, is_live = study.run.folder / COUNTERFACTUALS, bool(players)
    if players and perturbed:
        journal = parent / f"{_name(perturbed, is_live, site)}.jsonl"
        with closing(players):
            perturbed = variants.live(clean, perturbed, players, journal, notes)
    if not perturbed:
        causes = "; ".join(f"{note}: {count}" for note, count in (+notes).items())
        raise Untestable(f"no trajectory can be perturbed ({causes})")
    corpus = Corpus([variant.trajectory for variant in perturbed])
    folder = parent / _name(perturbed, is_live, site)
    capture_corpus(corpus, recorded.choice, folder, relational=False, site=site)
    return measure(study, perturbed, RunFolder(folder), notes, live=is_live, shown=kinds)


def _name(perturbed: Sequence[variants.Variant], is_live: bool, site: Site | None) -> str:
    """Name files by their contents, so that a stopped command goes on and no other mixes in."""
    checksum = trajectories_sha256(variant.trajectory for variant in perturbed)
    facts = [checksum, is_live] + [name_of(site)] * bool(site)
    return sha256(json.dumps(facts).encode())[:12]
