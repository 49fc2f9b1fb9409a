"""Glaive's function-calling data as published: one text, with a label before each turn."""

import re
from typing import Any

from edgeprobe.logs.protocol import Fit, LogFile, has_keys, layout_if
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = "<functioncall> in the assistant's turns"
_LABEL = re.compile(r"(?:^|\n)(USER|ASSISTANT|FUNCTION RESPONSE): ?")
_CALL = re.compile(
    r"""\s*\{\s*"name":\s*"([^"]*)"(?:,\s*"arguments":\s*'?(.*?)'?)?\s*\}\s*""", re.DOTALL
)


def fit(record: Any) -> Fit:
    is_text = has_keys(record, "system", "chat") and isinstance(record["chat"], str)
    return layout_if(is_text and _LABEL.match(record["chat"].lstrip()))


def read(record: Any, file: LogFile) -> dict[str, Any]:
    transcript = Transcript(file.notes)
    transcript.say("system", record["system"].removeprefix("SYSTEM: "))
    _, *turns = _LABEL.split(record["chat"].lstrip())
    for label, text in zip(turns[::2], turns[1::2], strict=True):
        text = text.strip().removesuffix("<|endoftext|>").strip()
        if label == "FUNCTION RESPONSE":
            transcript.answer(text)
            continue
        prose, *calls = text.split("<functioncall>") if label == "ASSISTANT" else [text]
        transcript.say(label.lower(), prose.strip())
        for call in calls:
            if not (parts := _CALL.fullmatch(call)):
                raise ValueError(f"the call {call.strip()[:40]!r} names no tool")
            transcript.call(parts[1], (parts[2] or "").replace("\\'", "'"))
    return {"messages": transcript.messages()}
