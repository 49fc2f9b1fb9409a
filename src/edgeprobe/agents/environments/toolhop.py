"""ToolHop: questions of several hops, whose tools are Python source in the task file."""

import ast
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import warnings
from pathlib import Path
from typing import Any

from edgeprobe.agents.environment import Environment
from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.checks import MALFORMED, cause
from edgeprobe.logs.collector import Collector
from edgeprobe.logs.json_text import parse_python, python_literal

SECONDS = 10
MEMORY_BYTES = 1 << 30
OUTPUT_CHARACTERS = 100_000

_CHILD = Path(__file__).with_name("toolhop_child.py")
# More children than cores would slow each other down, until sound tools ran out of time.
_CORES = threading.Semaphore(
    len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
)
_SYSTEM = (
    "Answer the question with the tools, one fact at a time. Do not answer from memory. "
    "End with the short answer between <answer> and </answer>. Write a date as YYYY-MM-DD, a "
    "name as Firstname Lastname, and a number in digits."
)


class ToolHop(Environment):
    system = _SYSTEM

    def __init__(self, tasks: Path) -> None:
        values = Collector(None, None, False).side_values(tasks, "log")
        records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
        self._ids: list[str] = []
        self._tasks: dict[str, tuple[str, str, dict[str, _Tool]]] = {}
        for number, record in enumerate(records, 1):
            try:
                self._ids.append(str(record["id"]))
                task = record["question"], str(record["answer"]), _tools(record)
                self._tasks[self._ids[-1]] = task
            except MALFORMED as error:
                raise EdgeprobeError(
                    f"{tasks}, record {number}: {cause(error)}. Give ToolHop's task file."
                ) from error

    def task_ids(self) -> list[str]:
        return self._ids

    def start(self, task_id: str) -> str:
        question, self._answer, self._tools = self._tasks[task_id]
        self.tools = [{**schema, "name": name} for name, (schema, _) in self._tools.items()]
        self._said = self._last_output = ""
        return question

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        if name in self._tools:
            schema, source = self._tools[name]
            self._last_output = run_tool(source, schema["name"], arguments)
        else:
            self._last_output = "Error: there is no such tool."
        return self._last_output

    def reply(self, text: str) -> None:
        self._said = text

    def reward(self) -> float:
        """Score the answer. As in ToolHop's scorer, the last tool output may hold it."""
        said = self._said.rpartition("<answer>")[2].partition("</answer>")[0]
        truth, given = (_literal(text) for text in (self._answer, said))
        if truth is not None and truth == given:
            return 1.0
        wanted = self._answer.strip().lower().removesuffix(".0")
        texts = [self._last_output] if truth is not None else [said, self._last_output]
        return float(any(wanted in text.lower().replace(",", "") for text in texts))


# A schema, and the source that defines its function.
_Tool = tuple[dict[str, Any], str]


def _tools(record: dict[str, Any]) -> dict[str, _Tool]:
    """Match each schema to the function that fits it best. A repeated name gets a number."""
    unused, tools = list(record["functions"]), dict[str, _Tool]()
    for schema in record["tools"].values():
        name, keys = schema["name"], set(schema.get("parameters", {}).get("properties", {}))
        definition = re.compile(rf"\bdef\s+{re.escape(name)}\s*\(")
        fitting = [source for source in unused if definition.search(source)]
        source = min(fitting, key=lambda s: len(keys ^ _parameters(s, name)), default="")
        if source:
            unused.remove(source)
        unique, count = name, 1
        while unique in tools:
            count += 1
            unique = f"{name}_{count}"
        tools[unique] = schema, source
    return tools


def _parameters(source: str, name: str) -> set[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.parse(source).body
    except SyntaxError:
        return set()
    functions = (n for n in nodes if isinstance(n, ast.FunctionDef) and n.name == name)
    return {argument.arg for function in functions for argument in function.args.args}


def _literal(text: str) -> Any:
    node = parse_python(text)
    return python_literal(node) if isinstance(node, ast.Constant | ast.List | ast.UnaryOp) else None


def run_tool(source: str, name: str, arguments: dict[str, Any]) -> str:
    """Run a tool in a child process, in an empty folder, with no environment variables."""
    request = {"source": source, "name": name, "arguments": arguments}
    limits = [str(limit) for limit in (SECONDS, MEMORY_BYTES, OUTPUT_CHARACTERS)]
    with _CORES, tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                [sys.executable, "-P", str(_CHILD), *limits],
                input=json.dumps(request).encode(),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=folder,
                env={"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"},
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            return f"Error: the tool ran for more than {SECONDS} seconds."
    return done.stdout.decode(errors="replace") or "Error: the tool stopped without a result."
