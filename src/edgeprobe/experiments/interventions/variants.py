"""The perturbed trajectories: with the plan held fixed, or with the agent going on live."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from edgeprobe.agents.journal import open_journal
from edgeprobe.agents.loop import AgentLoop, Diverged, Fork
from edgeprobe.agents.players import LocalPlayers
from edgeprobe.agents.recording import show_failures
from edgeprobe.experiments.interventions.edits import Edit, Editor
from edgeprobe.logs.trajectory import Trajectory, failure_of
from edgeprobe.results.interventions import Kind
from edgeprobe.settings import Settings
from edgeprobe.utils.progress import progress


@dataclass(frozen=True)
class Variant:
    # The clean trajectory's number in the run.
    clean: int
    kind: Kind
    call: int
    edit: Edit
    trajectory: Trajectory


def teacher_forced(
    trajectories: Sequence[Trajectory],
    kinds: Sequence[Kind],
    settings: Settings,
    limit: int | None,
    notes: Counter[str],
) -> list[Variant]:
    editor, variants = Editor(trajectories, settings.id_keys), []
    notes["trajectories past the limit"] += len(trajectories[limit:]) if limit else 0
    for number, trajectory in enumerate(trajectories[:limit]):
        steps = trajectory.steps()
        in_a_context = {place for step in steps for place in trajectory.context_of(step.turn)}
        seen = [k for k, step in enumerate(steps) if step.output_turn in in_a_context]
        # The median call, or the nearest before it whose output a later call could use.
        call = max((k for k in seen if k <= len(steps) // 2), default=None)
        if call is None:
            notes["trajectories in which no call follows an output"] += 1
            continue
        for kind in kinds:
            if edit := editor.edit(steps, call, kind, f"{settings.seed}/{number}"):
                changed = trajectory.with_output(call, edit.output)
                changed = changed.model_copy(update={"id": f"{number}/{kind}"})
                variants.append(Variant(number, kind, call, edit, changed))
            else:
                notes[f"{kind}: outputs with nothing to change"] += 1
    return variants


def live(
    trajectories: Sequence[Trajectory],
    planned: Sequence[Variant],
    players: LocalPlayers,
    path: Path,
    notes: Counter[str],
) -> list[Variant]:
    """Play the forks that the file at `path` lacks, and return those that reached their end."""
    with open_journal(path, players.setup) as journal:
        ended = {name for name, played in journal.done.items() if not failure_of(played)}
        forks = [
            partial(_play_fork, trajectories[variant.clean], variant)
            for variant in planned
            if variant.trajectory.id not in ended
        ]
        with progress("Forking", len(forks)) as advance, closing(players.run(forks)) as outcomes:
            for outcome in outcomes:
                if outcome:
                    journal.add(outcome)
                advance(1)
    variants, failures = [], {}
    for variant in planned:
        if not (played := journal.done.get(variant.trajectory.id)):
            notes["replays in which the environment answered otherwise than recorded"] += 1
        elif failure := failure_of(played):
            notes[f"{variant.kind}: forks that failed"] += 1
            failures[f"{played.task} ({variant.kind})"] = failure
        else:
            cut_turns = played.rollout.cut_turns if played.rollout else 0
            notes["forks' turns that were cut off at the token limit"] += cut_turns
            variants.append(replace(variant, trajectory=played))
    show_failures(failures, len(failures) + len(variants), "perturb")
    return variants


def _play_fork(clean: Trajectory, variant: Variant, loop: AgentLoop) -> Trajectory | None:
    """Return None if the environment does not repeat what was recorded."""
    try:
        played = loop.attempt(clean.task, Fork(clean, variant.call, variant.edit.output))
    except Diverged:
        return None
    return played.model_copy(update={"id": variant.trajectory.id})
