"""The one data model, and its JSON Lines form (docs/formats.md)."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, ValidationInfo, field_validator, model_validator

from edgeprobe.utils.files import sha256
from edgeprobe.utils.records import Record

FORMAT = "edgeprobe-trajectory"
VERSION = 2
# The kind of edge that the value oracle can find.
COPIED = "copied"

Role = Literal["system", "user", "assistant", "tool"]
# The person; the agent's program; a file or output pulled into a turn; another agent.
Author = Literal["user", "harness", "content", "agent"]


class Call(Record):
    """A tool call: its `name`, and its `arguments` as an object, or as text if they are none."""

    name: str
    arguments: dict[str, Any] | str


class Generated(Record):
    """A turn as the tokens that a local model wrote."""

    prompt_sha256: str
    tokens: tuple[Annotated[int, Field(ge=0, lt=2**31)], ...]
    # For each call, its first token and the token after its last.
    calls: tuple[tuple[int, int], ...] = ()


class Restart(Record):
    """The earlier messages, by their places, that a fresh context keeps around its summary."""

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()


class Message(Record):
    """One turn. A tool's message `answers` a call, by its number in the trajectory from 0.

    `role` is where it stood in the model's context, and `author` is who wrote it, if not that role.
    A message with `restart` is the summary with which the context was started afresh.
    """

    role: Role
    author: Author | None = None
    content: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    answers: int | None = None
    generated: Generated | None = None
    restart: Restart | None = None
    # When it was written, as the log gives that.
    time: str | None = None

    @property
    def written_by(self) -> Role | Author:
        """The author, or else the role. Only "user" means the person's own words."""
        return self.author or self.role

    @field_validator("author")
    @classmethod
    def _omit_own_role(cls, author: Author | None, fields: ValidationInfo) -> Author | None:
        return None if author == fields.data.get("role") else author

    @model_validator(mode="after")
    def _check_generated(self) -> Self:
        if self.generated and (
            len(self.generated.calls) != len(self.calls)
            or not all(0 <= a < b < len(self.generated.tokens) for a, b in self.generated.calls)
        ):
            raise ValueError("the generated tokens do not fit the message's calls")
        return self


class Sampling(Record):
    """The defaults are those of the paper's Appendix A."""

    temperature: Annotated[FiniteFloat, Field(ge=0)] = 0.6
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.95
    top_k: Annotated[int, Field(ge=0)] = 20
    max_new_tokens: Annotated[int, Field(ge=1)] = 4096
    max_turns: Annotated[int, Field(ge=1)] = 32
    seed: Annotated[int, Field(ge=0)] = 42


class ChatModel(Record):
    """Who wrote a rollout's turns. Of a server's model, only the name is known."""

    model: str
    revision: str | None = None
    dtype: str | None = None
    template_sha256: str | None = None
    template_arguments: dict[str, Any] = {}


class Setup(Record):
    """All that the tasks of one rollout file share."""

    environment: str
    # Of the file of tasks, where the environment takes one.
    tasks_sha256: str | None = None
    # None is the environment's default split.
    split: str | None = None
    agent: ChatModel
    user: ChatModel | None = None
    sampling: Sampling


Outcome = Literal["finished", "turn limit", "context limit", "failed"]


class Rollout(Record):
    setup: Setup
    outcome: Outcome
    # Why the task failed, if it did.
    failure: str = ""
    malformed_calls: int = 0
    # The agent's turns that the token limit cut off.
    cut_turns: int = 0
    # The simulated user's own turns, its calls among them, for replaying.
    user_turns: tuple[Message, ...] = ()


class Evidence(Record):
    """A value that went from an output into an argument, and where it stood in each."""

    value: str
    in_output: str
    in_arguments: str


class Edge(Record):
    """A dependency of call `target` on call `source`'s output. Results are split by `kind`."""

    source: int
    target: int
    evidence: tuple[Evidence, ...] = ()
    kind: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, edge: object) -> object:
        if isinstance(edge, dict | Edge):
            return edge
        ends = list(edge) if isinstance(edge, Iterable) and not isinstance(edge, str) else []
        if len(ends) != 2:
            raise ValueError("the edges must be a list of [source, target] pairs")
        return {"source": ends[0], "target": ends[1]}


@dataclass(frozen=True)
class Step:
    """A call joined to its output. `turn` and `output_turn` index the messages."""

    call: Call
    turn: int
    output: str | None
    output_turn: int | None

    def answered_before(self, later: "Step") -> bool:
        return self.output_turn is not None and self.output_turn < later.turn


class Trajectory(Record):
    """One conversation of an agent. docs/formats.md describes each field."""

    id: str
    task_id: str | None = None
    reward: FiniteFloat | None = None
    messages: tuple[Message, ...]
    tools: tuple[dict[str, Any], ...] = ()
    # None means that nobody provided a graph, which is not the same as an empty one.
    edges: tuple[Edge, ...] | None = None
    meta: dict[str, str] = {}
    origin: str = ""
    rollout: Rollout | None = None

    @field_validator("task_id", mode="before")
    @classmethod
    def _drop_empty_fraction(cls, task_id: object) -> object:
        """Read 12.0, as data frames write it, as the task 12."""
        return int(task_id) if isinstance(task_id, float) and task_id.is_integer() else task_id

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        calls = 0
        unanswered: set[int] = set()
        for index, message in enumerate(self.messages):
            if message.calls and message.role != "assistant":
                raise ValueError(f"message {index} makes calls but is not the assistant's")
            if message.answers is not None:
                if message.role != "tool" or message.answers not in unanswered:
                    raise ValueError(f"message {index} is no tool's answer to an open call")
                unanswered.remove(message.answers)
            kept = [*message.restart.before, *message.restart.after] if message.restart else []
            if len({place for place in kept if 0 <= place < index}) < len(kept):
                raise ValueError(f"message {index} can keep only earlier messages, once each")
            unanswered.update(range(calls, calls + len(message.calls)))
            calls += len(message.calls)
        pairs = [(edge.source, edge.target) for edge in self.edges or ()]
        for source, target in pairs:
            if not 0 <= source < target < calls:
                raise ValueError(f"edge {source} → {target} must run forward among {calls} calls")
        if len(set(pairs)) < len(pairs):
            raise ValueError("an edge is listed twice")
        return self

    @property
    def task(self) -> str:
        """The id of its task. A trajectory without one is a task of its own."""
        return self.task_id or self.id

    def steps(self) -> list[Step]:
        """Return the calls in order, each as an object with its `call` and its `output`."""
        answers = {
            message.answers: (message.content, turn) for turn, message in enumerate(self.messages)
        }
        calls = [(c, turn) for turn, message in enumerate(self.messages) for c in message.calls]
        return [
            Step(call, turn, *answers.get(number, (None, None)))
            for number, (call, turn) in enumerate(calls)
        ]

    def context_of(self, turn: int) -> list[int]:
        """Return the places of the messages that the agent had when it wrote message `turn`."""
        return context_of(self.messages, turn)

    def with_output(self, call: int, output: str) -> "Trajectory":
        messages = (
            m.model_copy(update={"content": output}) if m.answers == call else m
            for m in self.messages
        )
        return self.model_copy(update={"messages": tuple(messages)})

    def with_edges(self, edges: object) -> "Trajectory":
        return Trajectory.model_validate({**dict(self), "edges": edges})

    def where(self) -> str:
        """Name this trajectory for an error message."""
        return self.origin or f"trajectory {self.id}"


def context_of(messages: Sequence[Message], turn: int) -> list[int]:
    for summary in reversed(range(turn)):
        if kept := messages[summary].restart:
            return [*kept.before, summary, *kept.after, *range(summary + 1, turn)]
    return list(range(turn))


def failure_of(trajectory: Trajectory) -> str:
    """Return why a rollout's task failed, or nothing if it did not."""
    return trajectory.rollout.failure if trajectory.rollout else ""


def as_record(trajectory: Trajectory, *, origin: bool = True) -> dict[str, Any]:
    fields = trajectory.model_dump(exclude_defaults=True, exclude=set() if origin else {"origin"})
    return {"format": FORMAT, "version": VERSION, **fields}


def to_json_lines(trajectories: Iterable[Trajectory], *, origins: bool = True) -> bytes:
    return "".join(json.dumps(as_record(t, origin=origins)) + "\n" for t in trajectories).encode()


def trajectories_sha256(trajectories: Iterable[Trajectory]) -> str:
    """Hash what they say. Stored runs know their input by it, so it ignores version and times."""
    unsaid: dict[str, Any] = {"origin": True, "messages": {"__all__": {"time"}}}
    fields = (t.model_dump(exclude_defaults=True, exclude=unsaid) for t in trajectories)
    records = ({"format": FORMAT, "version": 1, **own} for own in fields)
    return sha256("".join(json.dumps(record) + "\n" for record in records).encode())


def from_json_lines(data: bytes) -> list[Trajectory]:
    """Read what `to_json_lines` wrote. A user's file goes through `read_logs` instead."""
    records = (dict(json.loads(line)) for line in data.splitlines())
    return [
        Trajectory.model_validate({k: v for k, v in r.items() if k not in ("format", "version")})
        for r in records
    ]
