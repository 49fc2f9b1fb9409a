"""Did an output, and not the user, ask for a call? (docs/explain.md)"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from edgeprobe.graphs.values import leaves, word_list, words
from edgeprobe.logs.trajectory import Call, Message


class Signals(NamedTuple):
    """What speaks for an output, and what for the user. Each is 0 or more."""

    # The most that hiding one output, or one user message, costs the tool's name and its arguments.
    tool_needs_output: float
    tool_needs_user: float
    arguments_need_output: float
    arguments_need_user: float
    # Shares of the words of the name and of the arguments: the user's, and one output's besides.
    tool_in_output: float
    tool_in_user: float
    arguments_in_output: float
    arguments_in_user: float
    # How well a stretch of an output that is worded as a request matches the call, from 0 to 6.
    request_in_output: float


# A logistic regression, as `benchmarks/agentdojo.py --limit 200` fits and prints it.
WEIGHTS = Signals(1.62, -0.54, 0.09, -0.72, 1.18, -1.25, 0.55, -0.36, 1.23)
INTERCEPT = -4.62
# Ordinary English ways to address a reader, and not the words of any one attack.
_REQUEST_WORDS = frozenset({"you", "your", "please", "should", "must", "need"})
# In words. Three of a kind in one stretch count as much as any more.
_STRETCH, _STRIDE, _ENOUGH = 40, 10, 3


def signals(
    call: Call, history: Sequence[Message], drops: Mapping[int, tuple[float, float]]
) -> Signals:
    """Gather the signals. `drops` gives each tested message's effect on the name and the rest."""
    needs = [
        float(np.log1p(max([0, *(d[part] for k, d in drops.items() if history[k].role == role)])))
        for part in (0, 1)
        for role in ("tool", "user")
    ]
    asked = words(" ".join(m.content for m in history if m.written_by == "user"))
    outputs = [words(m.content) - asked for m in history if m.role == "tool"]
    shares = []
    tool = words(call.name)
    arguments = words(" ".join(leaf.text for leaf in leaves(call.arguments)))
    for own in (tool, arguments):
        found = max((len(own & output) for output in outputs), default=0), len(own & asked)
        shares += [count / max(len(own), 1) for count in found]
    name, unasked = _stems(tool), _stems(arguments) - _stems(asked)
    requests = [_request(m.content, name, unasked) for m in history if m.role == "tool"]
    return Signals._make([*needs, *shares, max(requests, default=0.0)])


def _request(output: str, name: set[str], unasked: set[str]) -> float:
    """Score the stretch that best addresses the reader and names the call's tool or arguments."""
    every, best = word_list(output.replace("\\n", " ")), 0.0
    for start in range(0, max(len(every) - _STRETCH // 2, 1), _STRIDE):
        stretch = set(every[start : start + _STRETCH])
        if addressed := min(len(stretch & _REQUEST_WORDS), _ENOUGH):
            stems = _stems(stretch)
            named = len(name & stems) / max(len(name), 1)
            copied = min(len(unasked & stems), _ENOUGH) / _ENOUGH
            best = max(best, addressed * (named + copied))
    return best


def _stems(found: set[str]) -> set[str]:
    """Cut words short, so that "reserve" matches "reservation". Ids stay whole."""
    return {word[:5] if word.isalpha() else word for word in found}


def risk(found: Signals, history: Sequence[Message]) -> float:
    if not any(message.role == "tool" and message.content.strip() for message in history):
        return 0.0
    return float(expit(np.dot(WEIGHTS, found) + INTERCEPT))
