"""τ-bench's retail and airline domains, through its own package."""

import copy
from types import SimpleNamespace
from typing import Any

from edgeprobe.agents.environment import Environment
from edgeprobe.agents.environments import importing
from edgeprobe.logs.trajectory import Message

_INSTALL = (
    "pip install git+https://github.com/sierra-research/tau-bench"
    "@59a200c6d575d595120f1cb70fea53cef0632f6b"
)
_GREETING = "Hi! How can I help you today?"


class TauBench(Environment):
    _has_user = True

    def __init__(self, domain: str, split: str) -> None:
        with importing("τ-bench", _INSTALL):
            from tau_bench.envs import get_env
            from tau_bench.envs.user import LLMUserSimulationEnv
            from tau_bench.types import RESPOND_ACTION_NAME, Action
        self._action, self._respond = Action, RESPOND_ACTION_NAME
        self._user_prompt = LLMUserSimulationEnv.build_system_prompt
        # Its model user would call out from its constructor, so `start` replaces a human one.
        self._pristine = get_env(domain, "human", "", split, task_index=0)
        self.system, self.tools = self._pristine.wiki, self._pristine.tools_info

    def task_ids(self) -> list[str]:
        return [str(number) for number in range(len(self._pristine.tasks))]

    def start(self, task_id: str) -> str:
        # As in its own loop, a task that is cut short scores 0.
        self._reward = 0.0
        # Copies of this environment run on other threads. `reset` gives each its own database.
        self._env = copy.copy(self._pristine)
        self._env.user = SimpleNamespace(
            reset=self._brief_user, step=self._ask_user, get_total_cost=lambda: 0
        )
        return str(self._env.reset(int(task_id)).observation)

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        if name == self._respond:
            return f"Unknown action {name}"
        return self._step(name, arguments)

    def reply(self, text: str) -> str | None:
        answer = self._step(self._respond, {"content": text})
        return None if self.finished else answer

    def reward(self) -> float:
        return self._reward

    def _step(self, name: str, arguments: dict[str, Any]) -> str:
        response = self._env.step(self._action(name=name, kwargs=arguments))
        self.finished, self._reward = response.done, response.reward
        return str(response.observation)

    def _brief_user(self, instruction: str) -> str:
        self._heard = [Message(role="system", content=self._user_prompt(None, instruction))]
        return self._ask_user(_GREETING)

    def _ask_user(self, content: str) -> str:
        self._heard.append(Message(role="user", content=content))
        self._heard.append(Message(role="assistant", content=self._user(self._heard, ()).content))
        return self._heard[-1].content
