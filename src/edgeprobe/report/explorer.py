"""What a page hands to its explorer (assets/explorer.js)."""

import json
from base64 import b64encode
from contextlib import suppress
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from edgeprobe.report.conversation import Conversation
from edgeprobe.results.estimates import tested
from edgeprobe.results.explorer import ExplorerData, TrajectoryView
from edgeprobe.results.run import Results, probe_of
from edgeprobe.utils.masking import displayable

# Past so many scores, a page would be slow to open, and those of single layers are left out.
MOST_SCORES = 4_000_000
_NAMES = {"attention": "Attention", "pooled": "The paper's probe"}


class Explorer(TypedDict):
    # Each is a `Conversation`, with its id, reward, pairs and evidence.
    trajectories: list[dict[str, Any]]
    # By "<target>/<scorer>": float32 logits in base64, which the page unpacks when they are chosen.
    scores: dict[str, str]
    thresholds: dict[str, list[float]]
    names: dict[str, str]
    # The state in which it opens.
    start: dict[str, str | int]
    note: NotRequired[str]


def scored_explorer(graphs: ExplorerData, best: str) -> Explorer:
    scores = graphs["scores"]
    kept = {key: own for key, own in scores.items() if not key.partition("/")[2].isdecimal()}
    is_whole = sum(map(len, scores.values())) <= MOST_SCORES
    kept |= scores if is_whole else {}
    scorers = (key.partition("/")[2] for key in kept)
    explorer = Explorer(
        trajectories=[_shown(view) for view in graphs["trajectories"]],
        scores={k: b64encode(np.array(own, "<f4").tobytes()).decode() for k, own in kept.items()},
        thresholds=graphs["thresholds"],
        names={
            s: f"The probe on layer {s}" if s.isdecimal() else _NAMES.get(s, s) for s in scorers
        },
        start={"scorer": best},
    )
    if len(kept) < len(scores):
        explorer["note"] = (
            "The scores of single layers are too many for this page. graphs.json has them."
        )
    return explorer


def _shown(view: TrajectoryView) -> dict[str, Any]:
    conversation = Conversation()
    for call in view["calls"]:
        conversation.add_call(call["tool"], _parsed(call["arguments"]), call["output"])
    for number, message in enumerate(view["messages"]):
        made = message["calls"] if message["role"] == "assistant" else []
        if message["text"] or made:
            texts = [("", message["text"])] if message["text"] else []
            conversation.add_message(number, message["role"], texts, made)
    # The output's head may not reach a value, so each excerpt is a text of its own.
    evidence = {
        pair: [
            conversation.span(
                conversation.add_text(before + value + after), len(before), len(before + value)
            )
            for before, value, after in (item["output"] for item in edge["shown"] if item["output"])
        ]
        for pair, edge in cast(dict[str, dict[str, Any]], view["evidence"]).items()
    }
    own = {"id": displayable(view["id"]), "reward": view["reward"], "pairs": view["pairs"]}
    return conversation.as_json() | own | {"evidence": evidence}


def _parsed(arguments: str) -> object:
    """Return the arguments as an object, unless they were plain text or have been cut."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(arguments), dict):
            return parsed
    return arguments


def best_scorer(results: Results) -> str:
    """Name the scorer with the highest AUROC on direct edges. A single layer is no candidate."""
    built_in = {
        "pooled": probe_of(results, "direct"),
        "attention": tested(results.get("relational")),
    }
    aurocs = {
        name: own["auroc"]
        for name, own in {**built_in, **results.get("scorers", {})}.items()
        if own
    }
    return max(aurocs, key=aurocs.__getitem__, default="pooled")
