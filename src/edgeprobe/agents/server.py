"""A model behind an OpenAI-compatible server as the policy."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from edgeprobe.agents.loop import ContextFull, TaskFailed, Turn
from edgeprobe.agents.server_sampling import extra_fields, without_refused
from edgeprobe.errors import EdgeprobeError, first_line
from edgeprobe.logs.formats.datasets.sharegpt import split_calls
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.tools import Schemas, tool_schemas
from edgeprobe.logs.trajectory import Call, ChatModel, Message, Sampling
from edgeprobe.models.templates.chat import Accepts, Chat

# As vLLM, SGLang, llama.cpp, `transformers serve` and OpenAI word it.
_TOO_LONG = re.compile(r"(?i)context[ _](length|size|window)|maximum model length|max-model-len")
_REPLY_TOO_LONG = re.compile(r"max_tokens|(in|for) the completion|output tokens")
# Servers parse the arguments of earlier calls, and refuse a conversation with broken ones.
_ACCEPTS = Accepts(object_arguments=False, text_arguments=False)
# A request that any working server answers.
_HELLO = [{"role": "user", "content": "Say hello."}]
_NO_ARGUMENTS = {"type": "object", "properties": {}}
_ANY_TOOL = tool_schemas([{"name": "wait", "description": "Waits.", "parameters": _NO_ARGUMENTS}])


class _NoAnswer(Exception):
    """A request failed, after its retries."""


class ServerPolicy:
    """Any number of threads may ask it at once."""

    def __init__(
        self,
        url: str,
        model: str,
        sampling: Sampling,
        template_arguments: dict[str, Any],
        timeout: float,
        retries: int,
    ) -> None:
        try:
            import openai
        except ImportError as error:
            raise EdgeprobeError("--server needs the OpenAI client: pip install openai") from error
        if not url.startswith(("http://", "https://")):
            raise EdgeprobeError(
                f"--server takes a URL such as http://127.0.0.1:8000/v1, not {url}."
            )
        # Not OPENAI_API_KEY: that one is OpenAI's, and must not go to whatever server is named.
        key = os.environ.get("EDGEPROBE_API_KEY") or "none"
        # Nor must the other headers that the client takes from OpenAI's variables.
        custom = re.findall(r"(?m)^\s*([\w-]+)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""))
        names = ("OpenAI-Organization", "OpenAI-Project", *custom)
        private: dict[str, Any] = dict.fromkeys(names, openai.Omit())
        private["Authorization"] = f"Bearer {key}"
        self._client = openai.OpenAI(
            base_url=url, api_key=key, timeout=timeout, max_retries=retries, default_headers=private
        )
        self._url, self._sampling = url, sampling
        self._extra_fields = extra_fields(sampling)
        self.author = ChatModel(model=model, template_arguments=template_arguments)

    def respond(self, messages: Sequence[Message], tools: Schemas, seed: int) -> Turn:
        request: dict[str, Any] = {
            "model": self.author.model,
            "messages": Chat(messages, (), _ACCEPTS).turns,
            "temperature": self._sampling.temperature,
            "top_p": self._sampling.top_p,
            "max_tokens": self._sampling.max_new_tokens,
            "seed": seed,
        }
        if tools:
            request["tools"] = list(tools)
        if self.author.template_arguments:
            request["chat_template_kwargs"] = self.author.template_arguments
        try:
            return self._send(request, self._extra_fields)
        except _NoAnswer as error:
            self._check_working(request, error)
            raise TaskFailed(f"The server failed: {error}.") from error

    def _check_working(self, failed: dict[str, Any], cause: _NoAnswer) -> None:
        """Tell a server that answers nothing from one that cannot answer this conversation."""
        plain = failed | {"messages": _HELLO, "max_tokens": 1}
        if "tools" in plain:
            plain["tools"] = list(_ANY_TOOL)
        try:
            self._send(plain, self._extra_fields)
        except (_NoAnswer, ContextFull) as error:
            raise EdgeprobeError(
                f"The server at {self._url} failed: {cause}. Finished tasks are saved. Mend the "
                "server or raise --timeout, and start the same command again."
            ) from error

    def _send(self, request: dict[str, Any], extra: dict[str, Any]) -> Turn:
        import openai

        try:
            # The client's typed methods spend longer on a long conversation than sending it takes.
            answer: Any = self._client.post(
                "/chat/completions", body=request | extra, cast_to=object
            )
            turn = _turn(answer["choices"][0])
        except openai.APIStatusError as error:
            said = " ".join(error.response.text.split())
            if error.status_code == 400 and _TOO_LONG.search(said):
                # vLLM also refuses a prompt that fits, if a reply of full length would not.
                if _REPLY_TOO_LONG.search(said) and request.pop("max_tokens", None):
                    return self._send(request, extra)
                raise ContextFull from error
            if error.status_code in (400, 422) and (fewer := without_refused(extra, said)) != extra:
                return self._send(request, fewer)
            hint = " (if it takes no top_k, give --top-k 0)" * ("top_k" in said)
            raise _NoAnswer(f"status {error.status_code}, {said[:300]}{hint}") from error
        except openai.OpenAIError as error:
            raise _NoAnswer(first_line(error)[:300].rstrip(".")) from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise _NoAnswer("its answer is no chat completion") from error
        # Only an answer shows that the dropped fields were what the server refused.
        self._extra_fields = extra
        return turn

    def close(self) -> None:
        self._client.close()


def _turn(choice: dict[str, Any]) -> Turn:
    answer = choice["message"]
    functions = [call["function"] for call in answer.get("tool_calls") or ()]
    calls = tuple(
        Call(name=function["name"], arguments=_arguments(function.get("arguments")))
        for function in functions
        if function.get("name")
    )
    content = answer.get("content") or ""
    reasoning = answer.get("reasoning_content") or answer.get("reasoning")
    # Without a parser for it, reasoning stays in the text. Its calls are not made.
    if not reasoning:
        reasoning, content = _split_reasoning(content)
    # A server leaves in the text each call that it cannot parse, or has no parser for.
    prose, bodies = split_calls(content)
    left = tuple(
        Call(name=call["name"], arguments=_arguments(call.get("arguments")))
        for call in map(parse_embedded, bodies)
        if isinstance(call, dict) and isinstance(call.get("name"), str)
    )
    message = Message(
        role="assistant",
        content=prose if left else content,
        reasoning=reasoning or "",
        calls=calls + left,
    )
    nameless = len(functions) + len(bodies) - len(message.calls)
    return Turn(message, nameless, is_cut=choice.get("finish_reason") == "length")


def _split_reasoning(text: str) -> tuple[str, str]:
    """Return the reasoning and the rest. The prompt may open it, and the token limit end it."""
    thought, closing, rest = text.partition("</think>")
    if closing or text.lstrip().startswith("<think>"):
        return thought.strip().removeprefix("<think>").strip(), rest.strip()
    return "", text


def _arguments(given: Any) -> dict[str, Any] | str:
    text = given if isinstance(given, str) else json.dumps(given or {})
    parsed = parse_embedded(text or "{}")
    return parsed if isinstance(parsed, dict) else text
