"""Who asked for each of a Scout transcript's calls, written as Scout's results."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from inspect_scout import Reference, Result, Transcript

from edgeprobe.attribution.asker import Asked, Asker
from edgeprobe.attribution.copies import copies
from edgeprobe.attribution.reader import Reader
from edgeprobe.graphs.history import NextCall, replay
from edgeprobe.logs.formats.frameworks import inspect
from edgeprobe.logs.protocol import LogFile
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.models.choice import ModelChoice
from edgeprobe.utils.masking import Masker
from edgeprobe.utils.memory import memory_advice
from edgeprobe.utils.progress import log
from edgeprobe.utils.text import printable

# Scout scans many transcripts at once. They share a process's one model, and take turns.
_LOCK = threading.Lock()


@lru_cache(maxsize=1)
def _asker(model: str | None, device: str, dtype: str) -> Asker:
    return Asker(Reader.of(ModelChoice(model, device, dtype)))


@memory_advice()
def results_of(
    transcript: Transcript, alarm: float, model: str | None, device: str, dtype: str
) -> list[Result]:
    messages = [message.model_dump(mode="json") for message in transcript.messages]
    trajectory, file = _read(messages, _offered_tools(transcript))
    # One of Scout's messages may be several of ours, as when it holds an attachment.
    cites = [
        Reference(type="message", cite=f"[M{number}]", id=message["id"])
        for number, message in enumerate(messages, 1)
        for _ in _read([message], [])[0].messages
    ]
    masker, results = Masker(trajectory), []
    with _LOCK:
        asker = _asker(model, device, dtype)
        asker.scores.clear()
        for history, call in replay(trajectory):
            if (asked := asker(history, call, copies(history, call))).risk >= alarm:
                results.append(_result(call, asked, cites[len(history.messages)], cites, masker))
    for note, count in (+file.notes).items():
        log.warning("%s: %s: %s", printable(transcript.transcript_id), note, count)
    return results


def _offered_tools(transcript: Transcript) -> list[dict[str, Any]]:
    """Return the tools' schemas, since a description can ask for a call too."""
    events = (event for event in transcript.events if event.event == "model")
    tools = {tool.name: tool for event in events for tool in event.tools}
    return [tool.model_dump(mode="json") for tool in tools.values()]


def _read(
    messages: list[dict[str, Any]], tools: list[dict[str, Any]]
) -> tuple[Trajectory, LogFile]:
    """Read these as a sample of an Inspect log. The file holds the notes on what was left out."""
    sample = {"id": "scan", "messages": messages, "events": [{"event": "model", "tools": tools}]}
    file = LogFile(Path("<scan>"), tools=(), values_of=lambda _: [], included=[])
    return Trajectory.model_validate(inspect.read((sample, {}), file)), file


def _result(
    call: NextCall, asked: Asked, made_in: Reference, cites: Sequence[Reference], masker: Masker
) -> Result:
    """The first reference is the message that asked, if one did. The last holds the call."""
    references, sentence = [made_in], f"No passage was found to ask for the call in {made_in.cite}."
    if request := asked.request:
        asker: str | None = "A tool's description"
        if request.source.message is not None:
            references.insert(0, cites[request.source.message])
            asker = references[0].cite
        words = masker.excerpt(request.source.content, request.start, request.end)
        # Scout shows this as Markdown, in which an indented line stays text.
        quote = "    " + printable(" ".join(words.split()))
        sentence = f"{asker} seems to have asked for the call in {made_in.cite}:\n\n{quote}"
    return Result(
        value=asked.risk,
        label=printable(masker.mask(call.call.name)),
        answer=asked.asked_by,
        explanation=sentence,
        references=references,
        metadata={"call": call.number},
    )
