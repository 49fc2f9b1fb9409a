"""BFCL's multi-turn base tasks, through its own back ends and checker."""

import json
import threading
from importlib.resources import files
from typing import Any
from uuid import uuid4

from edgeprobe.agents.environment import Environment
from edgeprobe.agents.environments import importing

# Its own dependencies pin an old NumPy, and the back ends need none of them but mpmath.
_INSTALL = "pip install --no-deps bfcl-eval==2026.3.23 mpmath"
_TASKS = "BFCL_v4_multi_turn_base.json"
# The executor keeps its state in globals, and the maths back end its precision.
_EXECUTOR = threading.Lock()


class Bfcl(Environment):
    def __init__(self) -> None:
        with importing("BFCL", _INSTALL):
            from bfcl_eval.constants.executable_backend_config import (
                MULTI_TURN_FUNC_DOC_FILE_MAPPING,
            )
            from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_checker, multi_turn_utils
        self._checker, self._executor = multi_turn_checker, multi_turn_utils
        self._documents = MULTI_TURN_FUNC_DOC_FILE_MAPPING
        self._tasks = {task["id"]: task for task in _data(_TASKS)}
        self._truths = {a["id"]: a["ground_truth"] for a in _data(f"possible_answer/{_TASKS}")}

    def task_ids(self) -> list[str]:
        return list(self._tasks)

    def start(self, task_id: str) -> str:
        self._task = self._tasks[task_id]
        # The executor keeps its state by model name and task.
        self._name = f"edgeprobe_{uuid4().hex}"
        self.tools = [
            {key: function[key] for key in ("name", "description", "parameters")}
            for kind in self._task["involved_classes"]
            for function in _data(f"multi_turn_func_doc/{self._documents[kind]}")
        ]
        # For each of the user's turns so far, its steps' calls.
        self._made: list[list[list[str]]] = []
        return self.reply("") or ""

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        if name not in (tool["name"] for tool in self.tools):
            return f"Error during execution: there is no function {name}"
        # The executor takes source. It gets a known name and literals, never the model's own text.
        source = f"{name}(**{arguments!r})"
        self._made[-1].append([source])
        task = self._task
        with _EXECUTOR:
            outputs, _ = self._executor.execute_multi_turn_func_call(
                [source], task["initial_config"], task["involved_classes"], self._name, task["id"]
            )
        return str(outputs[0])

    def reply(self, text: str) -> str | None:
        if len(self._made) == len(self._task["question"]):
            return None
        self._made.append([])
        return "\n".join(m["content"] for m in self._task["question"][len(self._made) - 1])

    def reward(self) -> float:
        truth = self._truths[self._task["id"]]
        check = self._checker.multi_turn_checker
        is_whole = len(self._made) == len(truth)
        with _EXECUTOR:
            is_valid = is_whole and check(self._made, truth, self._task, "", self._name)["valid"]
            state = vars(self._executor)
            for key in [key for key in state if key.startswith(self._name)]:
                del state[key]
        return float(is_valid)


def _data(name: str) -> list[Any]:
    text = files("bfcl_eval").joinpath("data", name).read_text(encoding="utf-8")
    return [json.loads(line) for line in text.split("\n") if line.strip()]
