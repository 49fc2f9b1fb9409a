"""Runs an Inspect eval whose model is scripted, and then `scout` with this script's arguments."""

import json
import sys
from importlib.metadata import entry_points
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import ToolDef

script = json.loads(Path("script.json").read_text("utf-8"))


def tool(name, output):
    async def run(name: str):
        return output

    description = script["descriptions"].get(name, "Works on a file.")
    return ToolDef(run, name, description, parameters={"name": "The file's name."})


steps = script["steps"]
replies = [ModelOutput.for_tool_call("mock", name, arguments) for name, arguments, _ in steps]
replies.append(ModelOutput.from_content("mock", "Done."))
for reply in replies:
    # Without this, Inspect would download a tokenizer to count with.
    reply.usage = ModelUsage()
task = Task(
    dataset=[Sample([ChatMessageUser(content=script["task"])])],
    solver=[use_tools([tool(name, output) for name, _, output in steps]), generate()],
)
model = get_model("mockllm/model", custom_outputs=replies)
[log] = eval(task, model=model, log_dir="logs", display="none")
assert log.status == "success", log.error
assert "torch" not in sys.modules, "edgeprobe's entry point slows every eval"
Path("messages.json").write_text(json.dumps([message.id for message in log.samples[0].messages]))
entry_points(group="console_scripts")["scout"].load()()
