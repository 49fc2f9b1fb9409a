"""A model behind an OpenAI-compatible server as the policy."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from edgeprobe.agents.loop import ContextFull, Turn
from edgeprobe.errors import EdgeprobeError, first_line
from edgeprobe.logs.formats.datasets.sharegpt import split_calls
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.tools import Schemas
from edgeprobe.logs.trajectory import Call, ChatModel, Message, Sampling
from edgeprobe.models.templates.chat import Accepts, Chat

# As vLLM, llama.cpp and OpenAI word it.
_TOO_LONG = re.compile(r"context[ _](length|size|window)|maximum model length", re.IGNORECASE)


_REPLY_TOO_LONG = re.compile(r"max_tokens|in the completion|output tokens")


class ServerPolicy:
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
        # A top_k of 0 is sent too: without any, vLLM takes the one in the model's own settings.
        self._extra: dict[str, Any] = {"top_k": sampling.top_k}
        if template_arguments:
            self._extra["chat_template_kwargs"] = template_arguments
        self.author = ChatModel(model=model, template_arguments=template_arguments)

    def respond(self, messages: Sequence[Message], tools: Schemas, seed: int) -> Turn:
        request: dict[str, Any] = {
            "model": self.author.model,
            "messages": Chat(messages, (), Accepts(object_arguments=False)).turns,
            "temperature": self._sampling.temperature,
            "top_p": self._sampling.top_p,
            "max_tokens": self._sampling.max_new_tokens,
            "seed": seed,
            "extra_body": self._extra,
            **({"tools": list(tools)} if tools else {}),
        }
        return self._send(request)

    def _send(self, request: dict[str, Any]) -> Turn:
        import openai

        try:
            return _turn(self._client.chat.completions.create(**request).choices[0].message)
        except openai.APIStatusError as error:
            said = " ".join(error.response.text.split())
            if error.status_code == 400 and _TOO_LONG.search(said):
                # vLLM also refuses a prompt that fits, if a reply of full length would not.
                if _REPLY_TOO_LONG.search(said) and request.pop("max_tokens", None):
                    return self._send(request)
                raise ContextFull from error
            if "top_k" in said and self._extra.get("top_k") == 0:
                del self._extra["top_k"]  # The server knows no such limit, so it applies none.
                return self._send(request)
            hint = " (if it takes no top_k, give --top-k 0)" * ("top_k" in said)
            raise self._failure(f"status {error.status_code}, {said[:300]}{hint}") from error
        except openai.OpenAIError as error:
            raise self._failure(first_line(error)[:300].rstrip(".")) from error
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise self._failure("its answer is no chat completion") from error

    def close(self) -> None:
        self._client.close()

    def _failure(self, cause: str) -> EdgeprobeError:
        return EdgeprobeError(
            f"The server at {self._url} failed: {cause}. Finished tasks are saved. Mend the server "
            "or raise --timeout, and start the same command again."
        )


def _turn(answer: Any) -> Turn:
    functions = [call.function for call in answer.tool_calls or ()]
    calls = tuple(Call(name=f.name, arguments=_arguments(f.arguments)) for f in functions if f.name)
    content = answer.content or ""
    reasoning = getattr(answer, "reasoning_content", None) or getattr(answer, "reasoning", None)
    if (
        not reasoning
    ):  # Without a parser for it, reasoning stays in the text. Its calls are not made.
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
    return Turn(message, len(functions) + len(bodies) - len(message.calls))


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
