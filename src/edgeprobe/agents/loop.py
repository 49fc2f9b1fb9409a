"""The agent loop: one task, from the user's first message to the reward."""

import json
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from edgeprobe.agents.environment import Environment
from edgeprobe.errors import EdgeprobeError, first_line
from edgeprobe.logs.checks import CALLS
from edgeprobe.logs.tools import Schemas, tool_schemas
from edgeprobe.logs.trajectory import (
    Call,
    ChatModel,
    Edge,
    Message,
    Outcome,
    Rollout,
    Setup,
    Trajectory,
)
from edgeprobe.utils.files import sha256
from edgeprobe.utils.memory import is_out_of_memory

NOT_AN_OBJECT = "Error: the arguments are not a JSON object."


class ContextFull(Exception):
    """The conversation no longer fits the model."""


class TaskFailed(EdgeprobeError):
    """This conversation cannot go on, though others may."""


class Diverged(Exception):
    """The environment did not repeat what was recorded."""


@dataclass(frozen=True)
class Turn:
    message: Message
    # Calls that were begun but name no tool.
    nameless: int = 0
    # The token limit ended the turn, and not the model.
    is_cut: bool = False


class Policy(Protocol):
    author: ChatModel

    def respond(self, messages: Sequence[Message], tools: Schemas, seed: int) -> Turn: ...

    def close(self) -> None:
        """Free the weights or the connection."""


@dataclass(frozen=True)
class Fork:
    """Replay a recorded rollout up to a call, give that call another output, and go on live."""

    recorded: Trajectory
    call: int
    output: str


@dataclass(frozen=True)
class AgentLoop:
    setup: Setup
    environment: Environment
    agent: Policy
    user: Policy | None = None

    def attempt(self, task_id: str, fork: Fork | None = None) -> Trajectory:
        """Play a task. If it fails, return what there is of it, with the reason."""
        episode = _Episode(self, task_id, fork)
        try:
            return episode.run()
        except TaskFailed as error:
            reason = str(error)
        except Exception as error:  # An environment's own code can raise anything.
            if isinstance(error, EdgeprobeError | Diverged) or is_out_of_memory(error):
                raise
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}, line {frame.lineno}"
            reason = f"{type(error).__name__} in {place}: {first_line(error).rstrip('.')}."
        # A file of plans is read with their own edges only if every plan has some listed.
        return episode.recorded("failed", reason, edges=() if self.environment._is_plan else None)

    def close(self) -> None:
        for policy in filter(None, (self.agent, self.user)):
            policy.close()


class _Episode:
    def __init__(self, loop: AgentLoop, task_id: str, fork: Fork | None) -> None:
        self._loop, self._task_id, self._fork = loop, task_id, fork
        self._environment = loop.environment
        self._messages: list[Message] = []
        self._user_turns: list[Message] = []
        self._tools: Schemas = ()
        self._calls = self._malformed = self._cut_turns = 0

    def run(self) -> Trajectory:
        outcome: Outcome
        self._environment.finished, self._environment._user = False, self._speak
        try:
            outcome = self._converse()
        except ContextFull:
            outcome = "context limit"
        finally:
            # It would tie the policies to an environment that may be kept, copied or sent.
            del self._environment._user
        if self._replayed:
            raise Diverged
        edges = self._environment.edges()
        return self.recorded(
            outcome,
            reward=self._environment.reward(),
            edges=None if edges is None else tuple(Edge(source=i, target=j) for i, j in edges),
        )

    def recorded(
        self,
        outcome: Outcome,
        failure: str = "",
        reward: float | None = None,
        edges: tuple[Edge, ...] | None = None,
    ) -> Trajectory:
        setup = self._loop.setup
        return Trajectory(
            id=f"{self._task_id}/{setup.sampling.seed}",
            task_id=self._task_id,
            reward=reward,
            messages=tuple(self._messages),
            tools=self._tools,
            edges=edges,
            rollout=Rollout(
                setup=setup,
                outcome=outcome,
                failure=failure,
                malformed_calls=self._malformed,
                cut_turns=self._cut_turns,
                user_turns=tuple(self._user_turns),
            ),
        )

    @property
    def _replayed(self) -> Trajectory | None:
        """The recorded rollout, until the fork is passed."""
        return self._fork.recorded if self._fork and self._calls <= self._fork.call else None

    def _converse(self) -> Outcome:
        environment = self._environment
        opening = environment.start(self._task_id)
        self._tools = tool_schemas(list(environment.tools))
        if environment.system:
            self._add(Message(role="system", content=environment.system))
        self._add(Message(role="user", content=opening))
        for turn in range(self._loop.setup.sampling.max_turns):
            message = self._act(turn)
            if self._calls + len(message.calls) > CALLS:
                break
            self._add(message)
            if environment._is_plan:
                environment._plan([call.name for call in message.calls])
                return "finished"
            for call in message.calls:
                if not environment.finished:
                    self._answer(call)
            if environment.finished:
                return "finished"
            if not message.calls:
                if (reply := environment.reply(message.content)) is None:
                    return "finished"
                self._add(Message(role="user", content=reply))
        return "turn limit"

    def _act(self, turn: int) -> Message:
        if recorded := self._replayed:
            answer = Turn(recorded.messages[len(self._messages)])
        else:
            answer = self._loop.agent.respond(
                self._messages, self._tools, self._seed("agent", turn)
            )
        broken = sum(isinstance(call.arguments, str) for call in answer.message.calls)
        self._malformed += answer.nameless + broken
        self._cut_turns += answer.is_cut
        return answer.message

    def _answer(self, call: Call) -> None:
        if isinstance(call.arguments, str):
            output = NOT_AN_OBJECT
        else:
            # A copy, since a tool may keep its arguments and change them later.
            output = self._environment.call(call.name, json.loads(json.dumps(call.arguments)))
        self._add(Message(role="tool", content=output, answers=self._calls))
        if self._fork and self._calls == self._fork.call:
            self._messages[-1] = Message(
                role="tool", content=self._fork.output, answers=self._calls
            )
        self._calls += 1

    def _add(self, message: Message) -> None:
        recorded, place = self._replayed, len(self._messages)
        if recorded and recorded.messages[place : place + 1] != (message,):
            raise Diverged
        self._messages.append(message)

    def _speak(self, messages: Sequence[Message], tools: Sequence[dict[str, object]]) -> Message:
        turn, recorded = len(self._user_turns), self._replayed
        if recorded and recorded.rollout:
            if turn >= len(recorded.rollout.user_turns):
                raise Diverged
            message = recorded.rollout.user_turns[turn]
        else:
            user = self._loop.user or self._loop.agent
            said = user.respond(messages, tool_schemas(list(tools)), self._seed("user", turn))
            message = said.message.model_copy(update={"generated": None})
        self._user_turns.append(message)
        return message

    def _seed(self, speaker: str, turn: int) -> int:
        """Return a seed for this turn that depends on no other task or turn."""
        key = json.dumps([self._loop.setup.sampling.seed, self._task_id, speaker, turn])
        return int(sha256(key.encode())[:7], 16)
