"""Rank each call's sources by a rule of your own: here, by the words that a whole output shares."""

import json
from pathlib import Path

import edgeprobe
from edgeprobe import History, Link, NextCall


def shared_words(history: History, call: NextCall) -> list[Link]:
    words = set(json.dumps(call.call.arguments).replace('"', " ").split())
    return [
        Link(output.place(), score=sum(word in output.content for word in words))
        for output in history.outputs.values()
    ]


log = Path(__file__).with_name("planted_note.json")
result = edgeprobe.explain(log, method=shared_words, text_only=True, call="last")
for source in result["explanations"][0]["sources"]:
    print(f"{source['kind']} of call {source['call']}: {source['score']}")
