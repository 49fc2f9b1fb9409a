"""LangChain middleware that stops an agent before a call that a tool's output asked for.

Use it as `create_agent(model, tools, middleware=[stop_planted_calls])`.
"""

from langchain.agents.middleware import wrap_model_call
from langchain.messages import AIMessage

import edgeprobe

monitor = edgeprobe.Monitor()


@wrap_model_call
def stop_planted_calls(request, ask_model):
    response = ask_model(request)
    system = [request.system_message] if request.system_message else []
    for call in monitor.check(response.result[0], after=[*system, *request.messages]):
        if call["risk"] >= 0.5:
            # A reply with no calls ends the run, and the refused call enters no history.
            return AIMessage(
                f"I stopped before calling {call['tool']}, which an output seems to ask for.",
                response_metadata={"edgeprobe": call},
            )
    return response
