"""Keeps a session in one task with its forks and subagents, however deep they go."""

from collections.abc import Sequence
from typing import Any

from edgeprobe.logs.protocol import as_meta
from edgeprobe.logs.trajectory import Trajectory


def session_fields(session: Any, parent: Any = None, forked_from: Any = None) -> dict[str, Any]:
    """Return the `id`, `task_id` and `meta` of a session, which may be a subagent's or a fork."""
    if forked_from in (session, parent):
        forked_from = None
    return {
        "id": session,
        "task_id": forked_from or parent or session,
        "meta": as_meta(parent=parent, forked_from=forked_from),
    }


def with_ancestors_tasks(trajectories: Sequence[Trajectory]) -> list[Trajectory]:
    """Give each fork and subagent the task of its oldest ancestor among these trajectories.

    A log names only its parent. Without this, a fork of a fork could land in another fold than
    the session whose calls it copied.
    """
    task_of = {
        trajectory.id: trajectory.task_id
        for trajectory in trajectories
        if _is_descendant(trajectory) and trajectory.task_id
    }

    def oldest(task: str | None) -> str | None:
        seen = set()
        while task in task_of and task not in seen:
            seen.add(task)
            task = task_of[task]
        return task

    return [
        t.model_copy(update={"task_id": oldest(t.task_id)}) if _is_descendant(t) else t
        for t in trajectories
    ]


def _is_descendant(trajectory: Trajectory) -> bool:
    """Say whether it is a fork or a subagent, whose `task_id` names an earlier session."""
    return "parent" in trajectory.meta or "forked_from" in trajectory.meta
