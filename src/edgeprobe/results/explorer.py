"""What the report's explorer shows of a trajectory: its conversation, and each edge's evidence."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from typing_extensions import TypedDict

from edgeprobe.logs.trajectory import Edge, Evidence, Step, Trajectory

# Long texts are shown from their start, and round each value that makes an edge.
_HEAD, _SYSTEM_HEAD, _CONTEXT, _MOST_EVIDENCE = 1200, 300, 120, 8


class CallView(TypedDict):
    tool: str
    arguments: str
    output: str | None


class MessageView(TypedDict):
    # Its author, where that is not its role.
    role: str
    # Empty for an output that answers a call, which holds it.
    text: str
    # The calls that it makes, or the one that it answers.
    calls: list[int]


class TrajectoryView(TypedDict):
    id: str
    reward: float | None
    calls: list[CallView]
    messages: list[MessageView]
    # The scored ones, each as i, j and the hops between them.
    pairs: list[list[int]]
    # Only the page's script reads it.
    evidence: dict[str, object]


class ExplorerData(TypedDict):
    analysis: str
    trajectories: list[TrajectoryView]
    # Out-of-fold logits by "<target>/<layer or scorer>", one for each of the trajectories' pairs.
    scores: dict[str, list[float]]
    # For some of those keys: the logit at which the tables cut each trajectory's scores.
    thresholds: dict[str, list[float]]


def trajectory_view(
    trajectory: Trajectory, edges: Sequence[Edge], pairs: list[list[int]]
) -> TrajectoryView:
    steps = trajectory.steps()
    return {
        "id": trajectory.id,
        "reward": trajectory.reward,
        "calls": [
            {
                "tool": step.call.name,
                "arguments": _short_arguments(step),
                "output": None if step.output is None else _head(step.output),
            }
            for step in steps
        ],
        "messages": list(_messages(trajectory)),
        "pairs": pairs,
        "evidence": {
            f"{edge.source},{edge.target}": {
                "count": len(edge.evidence),
                "shown": [
                    _show(item, steps[edge.source], steps[edge.target])
                    for item in edge.evidence[:_MOST_EVIDENCE]
                ],
            }
            for edge in edges
        },
    }


def _messages(trajectory: Trajectory) -> Iterator[MessageView]:
    numbers = count()
    for message in trajectory.messages:
        if message.answers is not None:
            yield MessageView(role=message.role, text="", calls=[message.answers])
        else:
            text = _head(message.content, _SYSTEM_HEAD if message.role == "system" else _HEAD)
            yield MessageView(
                role=message.written_by, text=text, calls=[next(numbers) for _ in message.calls]
            )


def _arguments(step: Step) -> str:
    arguments = step.call.arguments
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _short_arguments(step: Step) -> str:
    """Cut each long value and not the whole, so that a page can still draw an edit as a diff."""
    arguments = step.call.arguments
    if isinstance(arguments, str):
        return _head(arguments)
    cut = {name: _head(v) if isinstance(v, str) else v for name, v in arguments.items()}
    return _head(json.dumps(cut, ensure_ascii=False), 4 * _HEAD)


def _head(text: str, length: int = _HEAD) -> str:
    rest = len(text) - length
    return text if rest <= 0 else f"{text[:length]}… [{rest:,} more characters]"


def _show(evidence: Evidence, source: Step, target: Step) -> dict[str, Any]:
    return {
        **evidence.model_dump(),
        "value": _head(evidence.value),
        "output": excerpt(source.output or "", evidence.value),
        "arguments": excerpt(_arguments(target), evidence.value),
    }


def excerpt(text: str, value: str) -> list[str] | None:
    """Return the text before, at and after a value, however JSON has escaped or spaced it."""
    words = ["|".join(map(re.escape, _spellings(word))) for word in value.split()]
    pattern = r"(?:\s|\\[nrt])+".join(f"(?:{word})" for word in words)
    match = re.search(rf"(?<!\w){pattern}(?!\w)", text) or re.search(pattern, text)
    if not words or not match:
        return None
    start, end = match.span()
    before, after = text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]
    return [
        "…" * (start > _CONTEXT) + before,
        _head(match[0]),
        after + "…" * (end + _CONTEXT < len(text)),
    ]


def _spellings(word: str) -> tuple[str, ...]:
    return json.dumps(word)[1:-1], json.dumps(word, ensure_ascii=False)[1:-1], word
