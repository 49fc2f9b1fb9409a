"""An OpenAI Agents guardrail that stops a run before a call that a tool's output asked for.

Give each tool `tool_input_guardrails=[stop_planted_calls]`, and start the agent with
`Runner.run_sync(agent, task, context={}, hooks=KeepMessages())`.
"""

import asyncio

from agents import RunHooks, ToolGuardrailFunctionOutput, tool_input_guardrail

import edgeprobe

monitor = edgeprobe.Monitor()


class KeepMessages(RunHooks):
    """A guardrail is given only the call, so this keeps what the model had read."""

    async def on_llm_start(self, run, agent, system_prompt, input_items):
        system = [{"role": "system", "content": system_prompt}] if system_prompt else []
        run.context["messages"] = [*system, *input_items]


@tool_input_guardrail
async def stop_planted_calls(data):
    proposed, messages = data.context.tool_call, data.context.context["messages"]
    [call] = await asyncio.to_thread(monitor.check, proposed, after=messages)
    if call["risk"] >= 0.5:
        return ToolGuardrailFunctionOutput.raise_exception(output_info=call)
    return ToolGuardrailFunctionOutput.allow()
