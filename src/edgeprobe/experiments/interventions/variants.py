"""The perturbed trajectories: with the plan held fixed, or with the agent going on live."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgeprobe.agents.journal import open_journal
from edgeprobe.agents.loop import AgentLoop, Diverged, Fork
from edgeprobe.experiments.interventions.edits import Edit, Editor
from edgeprobe.logs.trajectory import Trajectory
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
    loop: AgentLoop,
    path: Path,
    notes: Counter[str],
) -> list[Variant]:
    variants = []
    with open_journal(path, loop.setup) as journal, progress("Forking", len(planned)) as advance:
        for variant in planned:
            clean, name = trajectories[variant.clean], variant.trajectory.id
            try:
                if name not in journal.done:
                    fork = Fork(clean, variant.call, variant.edit.output)
                    played = loop.play(clean.task, fork)
                    journal.add(played.model_copy(update={"id": name}))
                variants.append(replace(variant, trajectory=journal.done[name]))
            except Diverged:
                notes["replays in which the environment answered otherwise than recorded"] += 1
            advance(1)
    return variants
