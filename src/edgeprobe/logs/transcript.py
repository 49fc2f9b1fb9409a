"""Builds a trajectory's messages one at a time, and joins each result to its call."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Any, Self

from edgeprobe.logs.checks import SINGLE_CALLS, at, check_calls, check_nesting
from edgeprobe.logs.content import COMPACTION_NOTE, is_attached, is_summary, read_content
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.times import time_of
from edgeprobe.logs.trajectory import Author, Call, Message

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_STRAY_NOTE = "tool results that answer no call (kept in the context, never a source)"


@dataclass(frozen=True)
class _OpenCall:
    number: int
    turn: int
    id: str | None
    name: str


class Transcript:
    """Build a trajectory's messages. `notes` counts what is left out.

    Example:
        >>> transcript = Transcript(file.notes)
        >>> transcript.call("find_order", {"item": "lamp"})
        >>> transcript.answer("W123")
    """

    def __init__(self, notes: Counter[str]) -> None:
        self.notes = notes
        # The time of the record that is being read, which `add_all` sets. A turn with calls
        # gets that of its first call.
        self.time: str | None = None
        self._turns: list[dict[str, Any]] = []
        self._unanswered: list[_OpenCall] = []
        self._calls = 0
        # The place of the latest result with each id that found no open call.
        self._strays: dict[str, int] = {}
        # The place of an assistant's turn to which nothing more may be added.
        self._ended_turn: int | None = None

    def add_all(self, items: Any, add: Callable[[Self, Any], None], unit: str = "message") -> Self:
        if not isinstance(items, list):
            raise ValueError(f"the {unit}s must be a list")
        for number, item in enumerate(items, 1):
            with at(f"{unit} {number}"):
                if not isinstance(item, dict):
                    raise ValueError("expected an object")
                self.time = time_of(item)
                add(self, item)
        return self

    def messages(self) -> tuple[Message, ...]:
        """Return the messages so far."""
        self._join_early_results()
        return tuple(map(Message.model_validate, self._turns))

    def position(self) -> int:
        """Return the place that the next message will have, as `restart` takes it."""
        return len(self._turns)

    def say(
        self, role: Any, content: Any, reasoning: Any = None, author: Author | None = None
    ) -> None:
        """Start a message. The content is text or a list of blocks.

        Give the `author` of text that stands in a user's turn, but that the user did not type.
        Documents in a user's turn become messages of their own, by "content". A compaction block
        starts the context afresh.
        """
        if not isinstance(role, str) or role not in _ROLES:
            raise ValueError(f"role {role!r} is none of {', '.join(_ROLES)}, tool")
        blocks = content if isinstance(content, list) else []
        if any(map(is_summary, blocks)):
            for are_summaries, run in groupby(blocks, is_summary):
                if are_summaries:
                    self.restart([block["content"] for block in run])
                else:
                    self.say(role, list(run), reasoning, author)
        elif role == "user" and author != "harness" and any(map(is_attached, blocks)):
            for are_attached, run in groupby(blocks, is_attached):
                self._add_message(role, list(run), None, "content" if are_attached else author)
        else:
            self._add_message(role, content, reasoning, author)

    def restart(
        self, summary: Any, before: Iterable[int] | None = None, after: Iterable[int] = ()
    ) -> None:
        """Start the context afresh, as a compaction does.

        The agent goes on with the messages at the places `before`, then the summary, which may be
        empty, and then those at `after`. By default only the system prompt is kept.
        """
        if before is None:
            places = range(len(self._turns))
            before = takewhile(lambda place: self._turns[place]["role"] == "system", places)
        kept = {"before": list(before), "after": list(after)}
        self.say("user", summary, author="harness")
        self._turns[-1]["restart"] = kept
        self.notes[COMPACTION_NOTE] += 1

    def restart_keeping(self, summary: Any, first_kept: int | None) -> None:
        """Restart with a summary and the messages from a place on, but for older summaries."""
        latest = () if first_kept is None else range(first_kept, self.position())
        self.restart(summary, after=[k for k in latest if "restart" not in self._turns[k]])

    def write(self, role: Any, content: Any, author: Author | None = None) -> None:
        """Add text as `say` does, but go on with the assistant's turn if that is the last."""
        restarts = isinstance(content, list) and any(map(is_summary, content))
        if role != "assistant" or not self._is_assistant_turn() or restarts:
            self.say(role, content, author=author)
            return
        turn, pieces = self._turns[-1], read_content(content, self.notes)
        for key, piece in zip(("content", "reasoning"), pieces, strict=True):
            turn[key] = "\n".join(filter(None, [turn[key], piece]))

    def call(self, name: Any, arguments: Any, call_id: Any = None) -> None:
        """Add a call to the assistant's turn. Calls of one turn are parallel."""
        if not isinstance(name, str) or not name:
            raise ValueError("a tool call has no function name")
        check_calls(self._calls + 1, SINGLE_CALLS)
        if not self._is_assistant_turn():
            self.say("assistant", "")
        turn = self._turns[-1]
        turn["calls"].append(Call(name=name, arguments=self._arguments(arguments)))
        turn["time"] = turn.get("time") or self.time
        self._unanswered.append(_OpenCall(self._calls, len(self._turns) - 1, _id(call_id), name))
        self._calls += 1

    def answer(self, content: Any, call_id: Any = None, name: Any = None) -> None:
        """Add a tool's result: text, content blocks, or any other JSON value."""
        call = self._claim(_id(call_id), name)
        if call is None and (stray_id := _id(call_id)):
            self._strays[stray_id] = len(self._turns)
        self._add_result(content, call)

    def answer_no_call(self, content: Any) -> None:
        self._add_result(content, None)

    def open_calls(self) -> int:
        """Return how many calls have no result yet."""
        return len(self._unanswered)

    def calls_just_made(self) -> int:
        """Return how many calls the last message made."""
        return len(self._turns[-1]["calls"]) if self._is_assistant_turn() else 0

    def has_replies(self) -> bool:
        """Say whether the assistant has written anything yet."""
        return any(turn["role"] == "assistant" for turn in self._turns)

    def end_answered_turn(self) -> None:
        """End the assistant's turn if its last call's result was logged before that call."""
        if self.calls_just_made() and self._unanswered[-1].id in self._strays:
            self._ended_turn = len(self._turns) - 1

    def _add_message(self, role: str, content: Any, reasoning: Any, author: Author | None) -> None:
        text, thought = read_content(content, self.notes)
        reasoning = reasoning if isinstance(reasoning, str) and reasoning else thought
        turn = {"role": _ROLES[role], "author": author, "content": text, "reasoning": reasoning}
        self._turns.append({**turn, "calls": []})

    def _add_result(self, content: Any, call: int | None) -> None:
        if call is None:
            self.notes[_STRAY_NOTE] += 1
        text, _ = read_content(content, self.notes, is_result=True)
        self._turns.append({"role": "tool", "content": text, "answers": call})

    def _join_early_results(self) -> None:
        """Move each result that was logged before its call to just after that call's turn."""
        # Ids repeat, so this waits until it is known that the call gets no later result.
        moved_behind: dict[int, int] = {}
        for call in list(self._unanswered):
            if call.id in self._strays:
                place = self._strays.pop(call.id)
                self._turns[place]["answers"] = call.number
                moved_behind[place] = call.turn
                self._unanswered.remove(call)
                self.notes[_STRAY_NOTE] -= 1
                self.notes["tool results written before their call (put after it)"] += 1
        order = sorted(
            range(len(self._turns)), key=lambda k: (moved_behind.get(k, k), k in moved_behind)
        )
        new_place = {old: new for new, old in enumerate(order)}
        self._turns = [self._turns[old] for old in order]
        for place, turn in enumerate(self._turns):
            for kept in turn.get("restart", {}).values():
                kept[:] = [new_place[old] for old in kept if new_place[old] < place]

    def _is_assistant_turn(self) -> bool:
        last = len(self._turns) - 1
        return last >= 0 and last != self._ended_turn and self._turns[last]["role"] == "assistant"

    def _arguments(self, raw: Any) -> dict[str, Any] | str:
        if raw is None or (isinstance(raw, str) and raw.strip() in ("", "null")):
            return {}
        parsed = raw
        while isinstance(parsed, str):  # Some harnesses encode the arguments twice.
            parsed = parse_embedded(parsed)
        if isinstance(parsed, dict):
            check_nesting(parsed)
            return parsed
        self.notes["calls whose arguments are no JSON object (kept as text)"] += 1
        return raw if isinstance(raw, str) else json.dumps(raw, ensure_ascii=False)

    def _claim(self, call_id: str | None, name: Any) -> int | None:
        """Take the call that a result answers off the list."""
        matches = [c for c in self._unanswered if call_id is not None and c.id == call_id] or [
            c for c in self._unanswered if call_id is None or c.id is None
        ]
        matches = [c for c in matches if c.name == name] or matches
        if not matches:
            return None
        # Ids repeat, so the latest turn wins; within a turn, results come in the calls' order.
        call = min(matches, key=lambda c: (-c.turn, c.number))
        self._unanswered.remove(call)
        return call.number


def _id(value: Any) -> str | None:
    return None if value in (None, "") else str(value)
