"""Locating a long trajectory's calls without rendering its whole history again for each turn.

The last calling turn is rendered in full. Each earlier one is rendered with only the turn before
it, and must then match the full text token for token, from that turn's output on.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

import numpy as np

from edgeprobe.logs.trajectory import Message, Trajectory
from edgeprobe.models.templates.context import context_at
from edgeprobe.models.templates.dialect import Dialect
from edgeprobe.models.templates.template import Unrenderable
from edgeprobe.models.tokens import CallTokens, shared_length
from edgeprobe.utils.arrays import Ints

# Renders one turn of a trajectory, and counts what it leaves out.
RenderTurn = Callable[[Dialect, Trajectory, int, Counter[str]], list[CallTokens]]
_FEWEST_TURNS = 16
REASONING_NOTE = "calling turns whose reasoning the template leaves out"


def render_by_windows(
    dialect: Dialect,
    trajectory: Trajectory,
    turns: list[int],
    render: RenderTurn,
    notes: Counter[str],
) -> dict[int, list[CallTokens]]:
    """Return each turn's calls, or nothing if the template rewrites earlier turns.

    `turns` are all the calling turns between one restart of the context and the next.
    """
    messages, own_notes = trajectory.messages, Counter[str]()
    if len(turns) < _FEWEST_TURNS:
        return {}
    by_turn = {turns[-1]: render(dialect, trajectory, turns[-1], own_notes)}
    whole = by_turn[turns[-1]][-1]
    answered = np.array([step.output_turn or len(messages) for step in trajectory.steps()])
    context = context_at(messages, turns[0])
    before = list(accumulate((len(messages[turn].calls) for turn in turns), initial=context.calls))
    # The ids of calls count only those in the context.
    gone = context.calls - sum(len(message.calls) for message in context.messages)
    for k, turn in enumerate(turns[:-1]):
        outputs = whole.outputs[: before[k + 1]] * (answered[: before[k + 1], None] < turn)
        window = _window(trajectory, turns[k - 1], turn, before[k - 1]) if k else None
        calls, local_notes = None, Counter[str]()
        if window:
            template = dialect.template.accepting(earlier_calls=before[k - 1] - gone)
            shifted = replace(dialect, template=template)
            with suppress(Unrenderable):
                local = render(shifted, window, len(window.messages) - 1, local_notes)
                calls = _spliced(local, whole, outputs, before[k - 1])
        # A change far back, such as schemas that move, shows only in a full rendering.
        if calls is None or k.bit_count() == 1:
            full = render(dialect, trajectory, turn, own_notes)
            is_start = shared_length(full[-1].tokens, whole.tokens) == len(full[-1].tokens)
            if not is_start or (calls and not all(map(_same, calls, full))):
                return {}
            calls = full
        else:
            own_notes[REASONING_NOTE] += local_notes[REASONING_NOTE]
        by_turn[turn] = calls
    notes.update(own_notes)
    return by_turn


def _window(trajectory: Trajectory, first: int, last: int, earlier: int) -> Trajectory | None:
    """Return those messages as a conversation, unless one answers a call from before them."""
    messages = trajectory.messages[first : last + 1]
    if any(m.answers is not None and m.answers < earlier for m in messages):
        return None
    renumbered = (
        m if m.answers is None else m.model_copy(update={"answers": m.answers - earlier})
        for m in messages
    )
    opening = Message(role="user", content="Go on.")
    return trajectory.model_copy(update={"messages": (opening, *renumbered), "tools": ()})


def _spliced(
    local: list[CallTokens], whole: CallTokens, outputs: Ints, earlier: int
) -> list[CallTokens] | None:
    """Move a window's calls to where its first output stands in the whole, if the tokens agree."""
    seen = np.flatnonzero(local[0].outputs[:, 1])
    if not len(seen) or not outputs[earlier + seen[0], 1]:
        return None
    anchor, tokens = int(local[0].outputs[seen[0], 0]), local[-1].tokens
    shift, prompt = int(outputs[earlier + seen[0], 0]) - anchor, local[0].prompt
    if not np.array_equal(whole.tokens[shift + anchor : shift + len(tokens)], tokens[anchor:]):
        return None
    if shared_length(prompt, tokens) == len(prompt):
        prompt = whole.tokens[: shift + len(prompt)]
    else:
        prompt = np.r_[whole.tokens[: shift + anchor], prompt[anchor:]]
    return [
        CallTokens(
            whole.tokens[: shift + len(call.tokens)],
            shift + call.start,
            prompt,
            call.values + shift,
            outputs[: earlier + len(call.outputs)],
            call.value_names,
        )
        for call in local
    ]


def _same(a: CallTokens, b: CallTokens) -> bool:
    return all(map(np.array_equal, vars(a).values(), vars(b).values()))
