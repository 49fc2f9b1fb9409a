"""The `rollout` command's work: play the tasks that a file lacks, and add them to it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from edgeprobe.agents.journal import Journal, open_journal, part_file
from edgeprobe.agents.players import Players
from edgeprobe.agents.rollout import RolloutSummary, summarise
from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.task_choice import GivenTasks, choose_tasks
from edgeprobe.logs.trajectory import failure_of
from edgeprobe.store.manifest import Part
from edgeprobe.utils.memory import memory_advice
from edgeprobe.utils.progress import log, progress

# So many failures with no success between them are no fault of the tasks.
_FAILURES_IN_A_ROW = 8
_FAILURES_SHOWN = 10


@memory_advice()
def roll_out(
    players: Players,
    out: Path,
    limit: int | None,
    given: GivenTasks = None,
    part: Part | None = None,
) -> RolloutSummary:
    offered = players.task_ids()
    tasks = _chosen(offered, given, limit)
    if part:
        tasks, out = tasks[part.number - 1 :: part.of], part_file(out, part)
    with open_journal(out, players.setup) as journal:
        if not part:
            journal.join_parts(offered)
        _play(players, journal, tasks)
        journal.sort(offered)
        summary = summarise(list(journal.done.values()))
    show_failures(summary["failures"], summary["tasks"], "rollout")
    if summary["cut_turns"]:
        log.warning("Turns that were cut off at the token limit: %s", summary["cut_turns"])
    return summary


def _chosen(offered: list[str], given: GivenTasks, limit: int | None) -> list[str]:
    if limit is not None and limit < 1:
        raise EdgeprobeError("Nothing to run. Give a limit of 1 or more.")
    if len(set(offered)) < len(offered):
        raise EdgeprobeError(
            f"The task id {Counter(offered).most_common(1)[0][0]!r} is used twice."
        )
    tasks = choose_tasks(offered, given)[:limit]
    if len(tasks) < len(offered):
        log.info("Tasks chosen: %s. Left out: %s", len(tasks), len(offered) - len(tasks))
    return tasks


def _play(players: Players, journal: Journal, tasks: Sequence[str]) -> None:
    failed_before = {t.task_id for t in journal.done.values() if failure_of(t)}
    done = {t.task_id for t in journal.done.values()} - failed_before
    if done:
        log.info("%s tasks are already in %s", len(done), journal.path)
    remaining = [task for task in tasks if task not in done]
    if again := failed_before.intersection(remaining):
        log.info("Tasks that failed, and are tried again: %s", len(again))
    in_a_row = 0
    with (
        progress("Rolling out", len(remaining)) as advance,
        closing(players.play(remaining)) as trajectories,
    ):
        for played in trajectories:
            journal.add(played)
            advance(1)
            failure = failure_of(played)
            # A task that fails every time must not keep the later ones from being played.
            in_a_row = in_a_row + (played.task_id not in again) if failure else 0
            if in_a_row == _FAILURES_IN_A_ROW:
                raise EdgeprobeError(
                    f"{in_a_row} tasks failed in a row, so the rollout stopped. The last was "
                    f"{played.task_id}: {failure} Finished tasks are saved. Mend that, and "
                    "start the same command again."
                )


def show_failures(reasons: Mapping[str, str], tasks: int, command: str) -> None:
    """Warn of those of so many tasks that failed, or raise an error if all did."""
    if failures := list(reasons.items()):
        if len(failures) == tasks:
            raise EdgeprobeError(
                f"Every task failed. The first was {failures[0][0]}: {failures[0][1]} "
                "Mend that, and start the same command again."
            )
        for task, reason in failures[:_FAILURES_SHOWN]:
            log.warning("%s failed: %s", task, reason)
        log.warning("Tasks that failed: %s. `%s` tries them again", len(failures), command)
