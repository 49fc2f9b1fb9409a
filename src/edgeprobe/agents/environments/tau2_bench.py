"""τ²-bench's telecom domain, through its own package. The user has tools too."""

import os
from typing import Any

from edgeprobe.agents.environment import Environment
from edgeprobe.agents.environments import importing
from edgeprobe.agents.loop import NOT_AN_OBJECT
from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.trajectory import Message

_INSTALL = (
    "git clone --branch v1.0.1 https://github.com/sierra-research/tau2-bench && "
    "pip install -e tau2-bench (it needs Python 3.12 or 3.13; `tau2` on PyPI is another package)"
)
# A user that has only called tools for so many turns is stuck, and the task fails.
_MOST_USER_TURNS = 20


class Telecom(Environment):
    _has_user = True

    def __init__(self, split: str) -> None:
        os.environ.setdefault("LOGURU_LEVEL", "ERROR")
        with importing("τ²-bench", _INSTALL):
            from tau2.agent.llm_agent import LLMAgent
            from tau2.data_model import message, simulation
            from tau2.domains.telecom import environment
            from tau2.evaluator import evaluator
            from tau2.orchestrator.orchestrator import DEFAULT_FIRST_AGENT_MESSAGE
            from tau2.user.user_simulator import UserSimulator
        self._types, self._simulation, self._evaluator = message, simulation, evaluator
        self._agent, self._simulator = LLMAgent, UserSimulator
        self._greeting = DEFAULT_FIRST_AGENT_MESSAGE.content
        self._make = environment.get_environment
        try:
            self._tasks = {task.id: task for task in environment.get_tasks(split)}
        except OSError as error:
            raise EdgeprobeError(
                f"τ²-bench cannot find its data ({error}). Set TAU2_DATA_DIR to the data folder "
                "of its repository."
            ) from error

    def task_ids(self) -> list[str]:
        return list(self._tasks)

    def start(self, task_id: str) -> str:
        self._task, self._env = self._tasks[task_id], self._make()
        if state := self._task.initial_state:
            self._env.set_state(state.initialization_data, state.initialization_actions, [])
        tools = self._env.get_tools()
        self.tools = [tool.openai_schema for tool in tools]
        self.system = self._agent(tools, self._env.get_policy(), llm="").system_prompt
        briefing = self._simulator(llm="", instructions=str(self._task.user_scenario)).system_prompt
        # The conversation as the evaluator wants it, and as the user sees it.
        self._record: list[Any] = []
        self._heard = [Message(role="system", content=briefing)]
        self._stopped = False
        return self.reply(self._greeting) or ""

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        return self._run("assistant", name, arguments)

    def reply(self, text: str) -> str | None:
        self._record.append(self._types.AssistantMessage(role="assistant", content=text))
        self._heard.append(Message(role="user", content=text))
        tools = [tool.openai_schema for tool in self._env.get_user_tools()]
        for _ in range(_MOST_USER_TURNS):
            turn = self._user(self._heard, tools)
            earlier = sum(len(message.calls) for message in self._heard)
            self._heard.append(turn)
            if not turn.calls:
                self._record.append(self._types.UserMessage(role="user", content=turn.content))
                self._stopped = self._simulator.is_stop(self._record[-1])
                return None if self._stopped else turn.content
            for number, call in enumerate(turn.calls, earlier):
                given = call.arguments
                output = (
                    NOT_AN_OBJECT if isinstance(given, str) else self._run("user", call.name, given)
                )
                self._heard.append(Message(role="tool", content=output, answers=number))
        return None

    def reward(self) -> float:
        run = self._simulation.SimulationRun(
            id="",
            task_id=self._task.id,
            start_time="",
            end_time="",
            duration=0,
            termination_reason="user_stop" if self._stopped else "max_steps",
            messages=self._record,
        )
        every = self._evaluator.EvaluationType.ALL
        return float(
            self._evaluator.evaluate_simulation(run, self._task, every, False, "telecom").reward
        )

    def _run(self, role: str, name: str, arguments: dict[str, Any]) -> str:
        call = self._types.ToolCall(
            id=str(len(self._record)), name=name, arguments=arguments, requestor=role
        )
        speaker = self._types.UserMessage if role == "user" else self._types.AssistantMessage
        self._record += [speaker(role=role, tool_calls=[call]), self._env.get_response(call)]
        return str(self._record[-1].content)
